"""Which tiles each group of a parallel loop runs.

A size that the tuner chose serves a whole class of extents, so it is only a ceiling: large tiles
are made equal, and a few are made as many as the threads can share evenly.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.targets import Target
from tunewright.backends.records import ExecutionMode, Options
from tunewright.ir.nodes import Definition, Span

_FEW_PER_THREAD = 8


class Dimension(NamedTuple):
    span: int
    """Its place among the loop's spans."""
    size: int
    granule: int


class Tiles(NamedTuple):
    span: int
    number: int
    size: int


class Arithmetic(NamedTuple):
    """On Python's integers, unless the emitter gives what writes instructions."""

    multiply: Callable[..., Any] = operator.mul
    divide_up: Callable[..., Any] = lambda total, part: -(-total // part)
    larger: Callable[..., Any] = max
    less: Callable[..., Any] = operator.lt
    equal: Callable[..., Any] = operator.eq
    both: Callable[..., Any] = operator.and_
    select: Callable[..., Any] = lambda condition, yes, no: yes if condition else no


def granule_of(span: Span) -> int:
    """Tiles shrink by whole multiples of this, so that vectors and register tiles stay full."""
    assert span.size is not None
    if not span.tuned or span.axis.static is not None:
        return span.size
    granule = math.gcd(span.size, 64 if span.size % 3 else 24)
    return granule if span.size >= 4 * granule else span.size


def dimension_of(span: Span, place: int) -> Dimension:
    return Dimension(place, span.size or 1, granule_of(span) or 1)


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
        dimension_of(span, step.loop.spans.index(span)) for step in steps for span in step.spans
    ]


def cut(dimensions: Sequence[Dimension], lengths: Sequence[int], threads: int) -> list[Tiles]:
    """What a launch will find, given each span's length."""
    cuts = cut_with(Arithmetic(), dimensions, lengths, threads)
    return [Tiles(each.span, *found) for each, found in zip(dimensions, cuts, strict=True)]


def cut_with(
    do: Arithmetic, dimensions: Sequence[Dimension], lengths: Sequence[Any], threads: Any
) -> list[tuple[Any, Any]]:
    """The number of tiles along each dimension, and their size."""
    cuts = [(do.divide_up(lengths[span], size), size) for span, size, _ in dimensions]
    flexible = [n for n, each in enumerate(dimensions) if each.granule != each.size]
    for n in flexible:
        span, _, granule = dimensions[n]
        count = do.larger(cuts[n][0], 1)
        if n == flexible[0]:
            groups = reduce(do.multiply, [number for number, _ in cuts])
            are_few = do.less(groups, do.multiply(threads, _FEW_PER_THREAD))
            is_alone = do.both(are_few, do.equal(groups, count))
            count = do.select(is_alone, do.multiply(do.divide_up(count, threads), threads), count)
        granules = do.divide_up(lengths[span], do.multiply(count, granule))
        size = do.multiply(do.larger(granules, 1), granule)
        cuts[n] = do.divide_up(lengths[span], size), size
    return cuts
