"""Gives a span's start, length and mask their meaning, in a loop or in the grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tunewright.backends.triton.emit.frame import INT32_REACH, Frame
from tunewright.backends.triton.schedule.blocks import block_size
from tunewright.ir.nodes import Span


def _is_small(frame: Frame, span: Span) -> bool:
    """Whether 32 bits hold the distance between its bounds, and a step past its end."""
    return frame.reach(span.begin) + frame.reach(span.end) + (span.size or 1) < INT32_REACH


def _enter(frame: Frame, span: Span, start: str, *, repeats: bool) -> None:
    axis, writer = span.axis, frame.writer
    if _is_small(frame, span):
        reach = max(frame.reach(span.begin), frame.reach(span.end))
        frame.set_small(span.start, start, reach)
        end = frame.low(span.end)
    else:
        start = frame.texts[span.start] = writer.define(start, f"tl.cast({start}, tl.int64)")
        end = frame.text(span.end)
    if axis.static is not None:
        return
    assert span.size
    length = writer.define(f"{axis.name}_length", f"tl.minimum({end} - {start}, {span.size})")
    if frame.narrow:
        frame.set_small(axis.length, f"{length}.to(tl.int32)", span.size)
    else:
        frame.texts[axis.length] = length
    if block_size(axis) == span.size and axis in frame.dimensions:
        test = f"{frame.steps(axis)} < {end} - {start}"
        if repeats and span.begin.known == 0 and span.end.op == "scalar":
            test = f"({test}) | {frame.signature.divides(axis.name, span.end, span.size)}"
        frame.masks[axis] = writer.define(f"{axis.name}_inside", test)


@contextmanager
def in_order(frame: Frame, span: Span, *, may_prefetch: bool) -> Iterator[None]:
    if span.axis.static != 1 and span.axis in frame.dimensions:
        frame.steps(span.axis)
    start = frame.writer.names.fresh(f"{span.axis.name}_start")
    spell = frame.low if _is_small(frame, span) else frame.text
    begin, end = spell(span.begin), spell(span.end)
    if frame.alive and span.end.known is None:
        # The check that has failed may be the one on these very bounds.
        end = f"tl.where({frame.alive}, {end}, {begin})"
    bounds = f"{begin}, {end}, {span.size}"
    iterator = f"range({bounds})" if may_prefetch else f"tl.range({bounds}, num_stages=1)"
    with frame.scope(f"for {start} in {iterator}"):
        _enter(frame, span, start, repeats=True)
        yield


@contextmanager
def in_grid(frame: Frame, spans: Sequence[Span], *, persistent: bool) -> Iterator[None]:
    counts = [frame.signature.tiles(span.axis.name, n) for n, span in enumerate(spans)]
    first = "tl.program_id(0)" if frame.narrow else "tl.program_id(0).to(tl.int64)"
    if not persistent:
        frame.group = frame.writer.define("tile", first)
        _place(frame, spans, counts)
        yield
        return
    frame.group = frame.writer.names.fresh("tile")
    bounds = f"{first}, {' * '.join(counts)}, tl.num_programs(0)"
    with frame.scope(f"for {frame.group} in range({bounds})"):
        _place(frame, spans, counts)
        yield


def _place(frame: Frame, spans: Sequence[Span], counts: list[str]) -> None:
    """The last span runs fastest, so that neighbouring groups touch neighbouring memory."""
    define, band = frame.writer.define, frame.plan.knobs.band
    rest = frame.group if frame.narrow else f"tl.cast({frame.group}, tl.int64)"
    numbers: list[str] = []
    if band and len(spans) > 1:
        *counts, rows, columns = counts
        within = define("within", f"{rest} % ({rows} * {columns})") if counts else rest
        top = define("band_top", f"{within} // ({band} * {columns}) * {band}")
        height = define("band_height", f"tl.minimum({rows} - {top}, {band})")
        in_band = define("in_band", f"{within} - {top} * {columns}")
        numbers = [f"({top} + {in_band} % {height})", f"{in_band} // {height}"]
        rest = f"{rest} // ({rows} * {columns})"
    for count in reversed(counts[1:]):
        numbers.insert(0, f"{rest} % {count}")
        rest = f"{rest} // {count}"
    for span, number in zip(spans, [rest, *numbers] if counts else numbers, strict=True):
        start = number if span.size == 1 else f"{number} * {span.size}"
        if span.begin.known != 0:
            start = f"{frame.exact(span.begin)[0]} + {start}"
        _enter(frame, span, define(f"{span.axis.name}_start", start), repeats=False)
