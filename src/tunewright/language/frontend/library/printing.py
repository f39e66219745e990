"""`print`, `assert` and `breakpoint`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.nodes import Fail, Print, Value
from tunewright.language.frontend.arithmetic import as_tile
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library.registry import lowers
from tunewright.language.frontend.values import is_numeric, is_static

_CONVERSIONS = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


@dataclass(frozen=True)
class Text:
    """An f-string with run-time values in it."""

    parts: tuple[Any, ...]

    @staticmethod
    def joined(parts: Sequence[Any]) -> Text | str:
        return "".join(parts) if all(isinstance(p, str) for p in parts) else Text(tuple(parts))


def formatted(value: Any, conversion: int, style: Any) -> Any:
    if is_static(value) and not isinstance(value, Text):
        return format(_CONVERSIONS[conversion](value) if conversion > 0 else value, style or "")
    if style:
        raise Mistake("a run-time value cannot take a format", "leave out the part from the colon")
    return value


def _pieces(value: Any) -> list[Any]:
    if isinstance(value, Text):
        return [piece for part in value.parts for piece in _pieces(part)]
    if is_static(value):
        return [str(value)]
    if not isinstance(value, tuple | list):
        return [value]
    items = [piece for item in value for piece in (", ", *_pieces(item))][1:]
    if isinstance(value, list):
        return ["[", *items, "]"]
    return ["(", *items, ",)" if len(value) == 1 else ")"]


def _laid_out(cx: Context, given: Any) -> Value:
    """The value with all its axes, in the user's order."""
    tile, builder = as_tile(cx, given), cx.builder
    value = builder.broadcast(tile.value, tile.axes)
    if value.axes == tuple(tile.axes):
        return value
    # An op's axes are in the order in which its operands bring them.
    everywhere = builder.filled(True, BOOL, tile.axes)
    return builder.pointwise("where", everywhere, value, value)


def _message(cx: Context, values: Sequence[Any]) -> tuple[tuple[str, ...], tuple[Value, ...]]:
    texts, operands = [""], []
    for piece in _pieces(Text(tuple(values))):
        if isinstance(piece, str):
            texts[-1] += piece
        else:
            operands.append(_laid_out(cx, piece))
            texts.append("")
    return tuple(texts), tuple(operands)


@lowers(print)
def _print(cx: Context, *values: Any, sep: Any = None, end: Any = None, flush: Any = False) -> None:
    parts = [part for value in values for part in (" " if sep is None else sep, value)][1:]
    cx.builder.effect(Print(*_message(cx, [*parts, "\n" if end is None else end])))


def fail(cx: Context, message: Any) -> None:
    reason = [] if message is None else [": ", message]
    texts, operands = _message(cx, [f"{cx.site}: assertion failed", *reason])
    if any(value.axes or value.dtype.kind == "f" for value in operands):
        raise Mistake(
            "the run-time values in an assertion's message must be integers",
            "print the others before the assertion",
        )
    cx.builder.effect(Fail("assertion", texts, tuple(cx.builder.cast(v, INT64) for v in operands)))


@lowers(breakpoint)
def _breakpoint(cx: Context) -> None:
    shown = {
        name: _laid_out(cx, value)
        for name, value in cx.variables.items()
        if name.isidentifier() and is_numeric(value)
    }
    cx.builder.effect(Print((cx.site, *[""] * len(shown)), tuple(shown.values()), tuple(shown)))
