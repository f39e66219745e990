"""Users' mistakes, and how they are shown: the line, a caret, the inlined calls and the cure."""

from __future__ import annotations

import ast
from typing import NamedTuple

from tunewright.language.frontend.source import Source
from tunewright.support.errors import CompileError
from tunewright.support.location import Location


class Place(NamedTuple):
    source: Source
    node: ast.expr | ast.stmt
    function: str
    caller: Place | None

    @property
    def location(self) -> Location:
        return Location(self.source.file, self.node.lineno)

    @property
    def text(self) -> str:
        return self.source.lines[self.node.lineno - 1].strip()

    def shown(self) -> str:
        node = self.node
        # The parser counts columns in bytes.
        line = self.source.lines[node.lineno - 1].rstrip().encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before = len(line[: node.col_offset].decode().lstrip())
        carets = "^" * max(1, len(line[node.col_offset : end].decode()))
        heading = f"  {self.source.file}:{node.lineno}, in {self.function}"
        own = f"{heading}\n    {self.text}\n    {' ' * before}{carets}"
        return f"{self.caller.shown()}\n{own}" if self.caller else own


class Mistake(Exception):
    """The innermost expression or statement that it passes through gives it its place."""

    def __init__(self, problem: str, cure: str, place: Place | None = None) -> None:
        super().__init__(problem)
        self.problem, self.cure, self.place = problem, cure, place

    def for_user(self) -> CompileError:
        lines = [self.problem, *([self.place.shown()] if self.place else [])]
        return CompileError("\n".join([*lines, f"To mend it, {self.cure}."]))


class NeedsConstant(Mistake):
    """Unrolling an enclosing loop may mend it."""
