"""The text of a function's body, whose outer scopes can be added to while inner ones are open."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class _Scope:
    lines: list[str] = field(default_factory=list)
    known: dict[Hashable, str] = field(default_factory=dict)


class Code:
    def __init__(self) -> None:
        self._scopes = [_Scope()]
        self._counts: Counter[str] = Counter()

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    @property
    def lines(self) -> list[str]:
        """Those of the innermost scope."""
        return self._scopes[-1].lines

    def name(self, stem: str) -> str:
        """A new name. Its numbered ending sets it apart from WGSL's words and the interface's."""
        stem = "_".join(re.findall("[a-z]+", stem.lower())[:2]) or "v"
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def let(self, stem: str, text: str) -> str:
        self.line(f"let {(name := self.name(stem))} = {text};")
        return name

    def var(self, stem: str, type: str, text: str | None = None) -> str:
        name = self.name(stem)
        self.line(f"var {name}: {type} = {text};" if text else f"var {name}: {type};")
        return name

    @contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        """With no header it only limits what is remembered."""
        self._scopes.append(scope := _Scope())
        yield
        self._scopes.pop()
        if header:
            self.lines.extend([f"{header} {{", *(f"    {line}" for line in scope.lines), "}"])
        else:
            self.lines.extend(scope.lines)

    @contextmanager
    def hoisted(self, depth: int) -> Iterator[None]:
        """What is written goes to an outer scope, ahead of the inner ones."""
        self._scopes, inner = self._scopes[: depth + 1], self._scopes[depth + 1 :]
        yield
        self._scopes += inner

    def remember(self, key: Hashable, text: str) -> None:
        self._scopes[-1].known[key] = text

    def recall(self, key: Hashable) -> str | None:
        return next((scope.known[key] for scope in self._scopes if key in scope.known), None)


def scaled(text: str, factor: int | str) -> str:
    if text == "0" or factor in (1, "1"):
        return text
    return f"({text}) * {factor}" if " " in text else f"{text} * {factor}"


def summed(*terms: str | int) -> str:
    return " + ".join(str(term) for term in terms if term not in (0, "0")) or "0"
