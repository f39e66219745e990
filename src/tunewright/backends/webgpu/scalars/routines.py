"""The WGSL functions that a shader's scalar code calls, and the writing of one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class Library:
    """Each function once, in the order of first use."""

    def __init__(self, *, rounds_exactly: bool) -> None:
        self.rounds_exactly = rounds_exactly
        """Whether the adapter's own quotients and square roots are correctly rounded."""
        self._names: dict[tuple[str, str], str] = {}

    def define(self, name: str, parameters: Sequence[str], result: str, body: Sequence[str]) -> str:
        """Gives the function's name, which is numbered if another body has taken `name`."""
        lines = "".join(f"    {line}\n" for line in body)
        key = name, f"({', '.join(parameters)}) -> {result} {{\n{lines}}}\n"
        if key not in self._names:
            namesakes = sum(other == name for other, _ in self._names)
            self._names[key] = f"tw_{name}_{namesakes}" if namesakes else f"tw_{name}"
        return self._names[key]

    def text(self) -> str:
        return "\n".join(f"fn {name}{rest}" for (_, rest), name in self._names.items())


class Routine:
    """The body of a function that is being written."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.lines: list[str] = []
        self._depth = 0

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def bind(self, expression: str, keyword: str = "let") -> str:
        name = f"t{len(self.lines)}"
        self.line(f"{keyword} {name} = {expression};")
        return name

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(f"{opening} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def only_expression(self, result: str) -> str | None:
        """The body as one expression, if it is that short."""
        start = f"let {result} = "
        if len(self.lines) == 1 and self.lines[0].startswith(start):
            return self.lines[0].removeprefix(start).removesuffix(";")
        return None if self.lines else result
