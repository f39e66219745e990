"""What a running kernel's `Fail` and `Print` come to, on every back end alike."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tunewright.support.errors import BoundsError, CompileError, Error

_ERRORS: dict[str, type[Exception]] = {
    "bounds": BoundsError,
    "assertion": AssertionError,
    "shape": CompileError,
    "race": Error,
    "empty": ValueError,
}


def _joined(texts: Sequence[str], values: Sequence[object]) -> str:
    return texts[0] + "".join(str(v) + text for v, text in zip(values, texts[1:], strict=False))


def failure(error: str, texts: Sequence[str], numbers: Sequence[int]) -> Exception:
    return _ERRORS[error](_joined(texts, numbers))


def show(texts: Sequence[str], values: Sequence[object]) -> None:
    sys.stdout.write(_joined(texts, values))
