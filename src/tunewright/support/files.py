"""What the writers and readers of stored files share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import BinaryIO


@contextmanager
def replacing(
    path: str | os.PathLike[str], opener: Callable[[str, int], int] | None = None
) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one, and a failure leaves the old."""
    draft = f"{os.fspath(path)}.{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb", opener=opener) as file:
            yield file
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


def nests_past(json_text: str, most: int) -> bool:
    """To ask before parsing, which recurses."""
    outside_strings = "".join(re.sub(r"\\.", "", json_text).split('"')[::2])
    steps = (1 if each in "[{" else -1 for each in re.sub(r"[^\[\]{}]+", "", outside_strings))
    return any(depth > most for depth in accumulate(steps))
