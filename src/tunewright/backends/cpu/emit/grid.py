"""Cuts a parallel loop's ranges into tiles, at run time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tunewright.backends.cpu.emit.frame import THREADS_WORD, Frame
from tunewright.backends.cpu.groups import Arithmetic, cut_with, dimension_of
from tunewright.backends.cpu.llvm.builder import Function, Operand
from tunewright.backends.cpu.llvm.types import I64, Reg, constant
from tunewright.ir.nodes import Span


class Cut(NamedTuple):
    tiles: Reg
    size: Reg


def _instructions(fn: Function) -> Arithmetic:
    return Arithmetic(
        multiply=fn.mul,
        divide_up=lambda total, part: fn.binary("udiv", fn.sub(fn.add(total, part), 1), part),
        larger=partial(fn.intrinsic, "smax"),
        less=partial(fn.compare, "slt"),
        equal=partial(fn.compare, "eq"),
        both=partial(fn.binary, "and"),
        select=fn.select,
    )


def cut_into_tiles(frame: Frame, spans: Sequence[Span]) -> list[Cut]:
    fn, do = frame.fn, _instructions(frame.fn)
    lengths = [do.larger(fn.sub(frame.scalar(s.end), frame.scalar(s.begin)), 0) for s in spans]
    dimensions = [dimension_of(span, place) for place, span in enumerate(spans)]
    return [
        Cut(tiles, constant(size, I64) if isinstance(size, int) else size)
        for tiles, size in cut_with(do, dimensions, lengths, frame.word(THREADS_WORD))
    ]


def enter_tile(frame: Frame, span: Span, start: Reg, size: Operand) -> None:
    """The last tile is cut short at the span's end."""
    frame.scalars[span.start] = start
    if span.axis.static is None:
        left = frame.fn.sub(frame.scalar(span.end), start)
        frame.scalars[span.axis.length] = frame.fn.intrinsic("smin", left, size)
