"""Builds HTML and SVG. Any string is text, and is escaped, unless it was made here."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from functools import cache
from html import escape
from importlib.resources import files
from typing import TypeAlias


class Markup(str):
    """Adding to it or formatting it gives a plain string, which is text again."""


Content: TypeAlias = "str | Iterable[Content] | None"

# Controls, halves of surrogate pairs, and the marks that would reorder the text around them.
_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def join(*content: Content) -> Markup:
    return Markup("".join(map(_rendered, content)))


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """`tag("p.note.wide")` has two classes. An attribute that is None or False is left out."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    spelt = "".join(
        f' {key.replace("_", "-")}="{_attribute(value)}"'
        for key, value in given.items()
        if value is not None and value is not False
    )
    return Markup(f"<{name}{spelt}>{join(*content)}</{name}>")


def table(
    headings: Iterable[str], rows: Iterable[Iterable[Content]], numeric: Container[int] = ()
) -> Markup:
    def row(kind: str, cells: Iterable[Content]) -> Markup:
        kinds = (kind, f"{kind}.number")
        return tag("tr", (tag(kinds[n in numeric], cell) for n, cell in enumerate(cells)))

    body = tag("tbody", (row("td", cells) for cells in rows))
    return tag("div.scrolls", tag("table", tag("thead", row("th", headings)), body))


def folded(title: Content, *content: Content) -> Markup:
    return tag("details.fold", tag("summary", title), content)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@cache
def style() -> Markup:
    """Its rules apply only within an element of the class `tw`."""
    return Markup(files(__package__).joinpath("style.css").read_text(encoding="utf-8"))


def for_notebook(*content: Content) -> Markup:
    """Without the last two classes, a notebook would typeset what stands between dollar signs."""
    return tag("div.tw.cell.tex2jax_ignore.mathjax_ignore", tag("style", style()), content)


def _rendered(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], content))
    return "" if content is None else join(*content)


def _attribute(value: str | float) -> str:
    if isinstance(value, str):
        return _rendered(str(value))
    return "" if value is True else f"{value:.5g}"
