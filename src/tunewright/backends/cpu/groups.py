"""Tells ahead of a launch which tiles each group of a parallel loop will run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.targets import Target
from tunewright.backends.records import ExecutionMode, Options
from tunewright.ir.nodes import Definition, Span

FEW_PER_THREAD = 8


class Dimension(NamedTuple):
    span: int
    """Its place among the loop's spans."""
    size: int
    granule: int


class Tiles(NamedTuple):
    span: int
    number: int
    size: int


def granule_of(span: Span) -> int:
    """Tiles shrink by whole multiples of this, so that vectors and register tiles stay full."""
    assert span.size is not None
    if not span.tuned or span.axis.static is not None:
        return span.size
    granule = math.gcd(span.size, 64 if span.size % 3 else 24)
    return granule if span.size >= 4 * granule else span.size


def dimensions_of(
    definition: Definition, options: Options, mode: ExecutionMode, target: Target
) -> list[Dimension]:
    """Those of a kernel's one parallel loop as it is compiled, slowest first."""
    from tunewright.backends.cpu.lowering import cpu_passes
    from tunewright.backends.cpu.schedule import make_schedule
    from tunewright.backends.cpu.schedule.records import parallel_steps
    from tunewright.ir.pipeline import run_passes

    knobs = Knobs(**dict(options.knobs))
    lowered = run_passes(definition, cpu_passes(definition, options.geometry.tile, knobs, mode))
    steps = parallel_steps(make_schedule(lowered, target, knobs).steps)
    return [
        Dimension(step.loop.spans.index(span), span.size or 1, granule_of(span))
        for step in steps
        for span in step.spans
    ]


def cut(dimensions: Sequence[Dimension], lengths: Sequence[int], threads: int) -> list[Tiles]:
    """What the code of `emit.grid.cut_into_tiles` finds, given each span's length."""
    cuts = [Tiles(span, -(-lengths[span] // size), size) for span, size, _ in dimensions]
    flexible = [n for n, each in enumerate(dimensions) if each.granule != each.size]
    for n in flexible:
        span, _, granule = dimensions[n]
        count = max(cuts[n].number, 1)
        is_alone = count == math.prod(each.number for each in cuts)
        if n == flexible[0] and is_alone and count < threads * FEW_PER_THREAD:
            count = -(-count // threads) * threads
        size = max(-(-lengths[span] // (count * granule)), 1) * granule
        cuts[n] = Tiles(span, -(-lengths[span] // size), size)
    return cuts
