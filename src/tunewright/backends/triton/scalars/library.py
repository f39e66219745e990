"""Finds the text of the functions in `device/` that a module needs, without importing Triton."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

PREFIX = "tw_"

_FILES = ("integers.py", "floats.py", "reductions.py", "atomics.py")
_NAME = re.compile(rf"\b{PREFIX}\w+")
_DECORATOR = "@triton.jit\n"


@cache
def _functions() -> dict[str, str]:
    """Each one's text by name, callees first."""
    folder = files(__package__) / "device"
    texts = (text for name in _FILES for text in (folder / name).read_text().split(_DECORATOR)[1:])
    return {names_in(text)[0]: _DECORATOR + text.strip() for text in texts}


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)


def definitions(names: Iterable[str]) -> list[str]:
    """The text of these functions, and of all that they call."""
    needed = set(names)
    for name, text in reversed(_functions().items()):
        if name in needed:
            needed.update(names_in(text))
    return [text for name, text in _functions().items() if name in needed]
