"""Cuts a parallel loop's ranges into tiles, at run time.

A size that the tuner chose serves a whole class of extents, so it is only a ceiling: large tiles
are made equal, and a few are made as many as the threads can share evenly.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tunewright.backends.cpu.emit.frame import THREADS_WORD, Frame
from tunewright.backends.cpu.groups import FEW_PER_THREAD, granule_of
from tunewright.backends.cpu.llvm.builder import Function, Operand
from tunewright.backends.cpu.llvm.types import I64, Reg, constant
from tunewright.ir.nodes import Span


class Cut(NamedTuple):
    tiles: Reg
    size: Reg


def _divide_up(fn: Function, total: Reg, part: Operand) -> Reg:
    return fn.binary("udiv", fn.sub(fn.add(total, part), 1), part)


def cut_into_tiles(frame: Frame, spans: Sequence[Span]) -> list[Cut]:
    """`groups.cut` must agree with it."""
    fn, lengths, cuts = frame.fn, [], []
    for span in spans:
        lengths.append(
            fn.intrinsic("smax", fn.sub(frame.scalar(span.end), frame.scalar(span.begin)), 0)
        )
        size = constant(span.size or 1, I64)
        cuts.append(Cut(_divide_up(fn, lengths[-1], size), size))
    flexible = [n for n, span in enumerate(spans) if granule_of(span) != span.size]
    for n in flexible:
        count, granule = fn.intrinsic("smax", cuts[n].tiles, 1), granule_of(spans[n])
        if n == flexible[0]:
            threads = frame.word(THREADS_WORD)
            groups = reduce(fn.mul, [cut.tiles for cut in cuts])
            few = fn.compare("slt", groups, fn.mul(threads, FEW_PER_THREAD))
            alone = fn.binary("and", few, fn.compare("eq", groups, count))
            count = fn.select(alone, fn.mul(_divide_up(fn, count, threads), threads), count)
        granules = _divide_up(fn, lengths[n], fn.mul(count, granule))
        size = fn.mul(fn.intrinsic("smax", granules, 1), granule)
        cuts[n] = Cut(_divide_up(fn, lengths[n], size), size)
    return cuts


def enter_tile(frame: Frame, span: Span, start: Reg, size: Operand) -> None:
    """The last tile is cut short at the span's end."""
    frame.scalars[span.start] = start
    if span.axis.static is None:
        left = frame.fn.sub(frame.scalar(span.end), start)
        frame.scalars[span.axis.length] = frame.fn.intrinsic("smin", left, size)
