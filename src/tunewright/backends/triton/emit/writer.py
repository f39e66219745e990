"""Lines of Python, and fresh names for them. A definition that nothing uses is left out."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tunewright.backends.triton.scalars import RESERVED

_TAKEN = frozenset({*keyword.kwlist, *dir(builtins), "tl", "triton", "LAUNCH"})
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_LONGEST_NAME = 40


class _Line(NamedTuple):
    depth: int
    text: str
    defines: str | None = None
    """Set if that is all that the line does."""


class Names:
    def __init__(self) -> None:
        self._counts = dict.fromkeys(_TAKEN, 1)

    def fresh(self, hint: str) -> str:
        """Any text will do for a hint."""
        stem = "_".join(re.findall("[A-Za-z0-9]+", hint))[:_LONGEST_NAME]
        if not stem[:1].isalpha() or RESERVED.match(f"{stem}_") or RESERVED.match(stem):
            stem = f"v{stem}"
        name = stem
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._counts[name] = 1
        return name


class Writer:
    def __init__(self) -> None:
        self.names = Names()
        self._lines: list[_Line] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append(_Line(self._depth, text))

    def define(self, hint: str, text: str) -> str:
        """A name for an expression that has no effect."""
        name = self.names.fresh(hint)
        self._lines.append(_Line(self._depth, f"{name} = {text}", name))
        return name

    def variable(self, hint: str, text: str) -> str:
        """A name that may be assigned again, or for an expression that has an effect."""
        name = self.names.fresh(hint)
        self.line(f"{name} = {text}")
        return name

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def finish(self) -> tuple[str, set[str]]:
        """The function's body, and the names that it uses."""
        used: set[str] = set()
        kept: list[_Line] = []
        for line in reversed(self._lines):
            if line.defines is None or line.defines in used:
                used.update(_NAME.findall(line.text))
                if line.text.endswith(":") and not (kept and kept[-1].depth > line.depth):
                    kept.append(_Line(line.depth + 1, "pass"))
                kept.append(line)
        lines = reversed(kept or [_Line(1, "pass")])
        return "\n".join("    " * line.depth + line.text for line in lines), used
