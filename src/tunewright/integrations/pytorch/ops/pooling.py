"""Pools, as reductions over windows. They keep whatever layout their operand has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tunewright.integrations.pytorch.ops.table import along, at, cast, count_up, lowers
from tunewright.integrations.pytorch.ops.windows import Sizes, Slide, slides_over, windows


def _padded_windows(x: Any, slides: Sequence[Slide], fill: float) -> Any:
    first = x.ndim - len(slides)
    margins = [*[(0, 0)] * first, *(slide.margins for slide in slides)]
    return windows(np.pad(x, margins, constant_values=fill), slides, first)


def _starts(slide: Slide, dim: int, ndim: int) -> Any:
    return count_up(slide.places, dim, ndim) * slide.stride - slide.padding


def _max_pool(
    rank: int,
    x: Any,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Any, Any]:
    """The index is that of the last NaN, or else of the first winner."""
    settings = kernel, stride or kernel, padding, dilation
    slides = slides_over(x.shape[-rank:], *settings, rounds_up=ceil_mode)
    lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    terms, taps = _padded_windows(x, slides, lowest), tuple(range(-rank, 0))
    top = terms.max(taps)

    places: Any = 0
    first_inside: Any = 0
    for dim, slide in enumerate(slides):
        offsets = count_up(slide.taps, rank + dim, 2 * rank) * slide.dilation
        places = places * slide.length + _starts(slide, dim, 2 * rank) + offsets
        starts = _starts(slide, dim, rank)
        starts = np.where(starts < 0, starts % slide.dilation, starts)
        first_inside = first_inside * slide.length + starts
    wins = terms == np.expand_dims(top, taps)
    # Where the padding ties with every element, it must not win.
    index = np.where(top == lowest, first_inside, np.where(wins, places, x.size).min(taps))
    if x.dtype.kind == "f":
        index = np.where(np.isnan(top), np.where(np.isnan(terms), places, 0).max(taps), index)
    return top, index


def _average_pool(
    rank: int,
    x: Any,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    slides = slides_over(x.shape[-rank:], kernel, stride or kernel, padding, rounds_up=ceil_mode)

    def counted(dim: int, slide: Slide) -> Any:
        edge = slide.padding if count_include_pad else 0
        if max(slide.margins) <= edge:
            return slide.taps
        starts = _starts(slide, dim, rank)
        return np.minimum(starts + slide.taps, slide.length + edge) - np.maximum(starts, -edge)

    divisor = divisor_override or math.prod(counted(*each) for each in enumerate(slides))
    return _padded_windows(x, slides, 0).sum(tuple(range(-rank, 0))) / cast(divisor, x.dtype)


def _averaged_along(x: Any, dim: int, count: int) -> Any:
    """Bins that may overlap and differ in length: each is read as the longest, and masked."""
    length = x.shape[dim]
    longest = max(-(-(n + 1) * length // count) - n * length // count for n in range(count))
    bins = count_up(count, 0, 2)
    starts, ends = bins * length // count, ((bins + 1) * length + count - 1) // count
    places = starts + count_up(longest, 1, 2)
    terms = x[at(dim, x.ndim, np.minimum(places, length - 1))]
    inside = (places < ends).reshape(count, longest, *[1] * (x.ndim - dim - 1))
    sizes = cast(ends - starts, x.dtype).reshape(along(dim, x.ndim))
    return np.where(inside, terms, 0).sum(dim + 1) / sizes


def _adaptive_average_pool(x: Any, counts: Sizes) -> Any:
    first = x.ndim - len(counts)
    for dim, count in enumerate(counts, first):
        x = _averaged_along(x, dim, count) if x.shape[dim] % count else x
    kernel = [length // count for length, count in zip(x.shape[first:], counts, strict=True)]
    return _average_pool(len(counts), x, kernel)


def _averages_floats(node: Any) -> bool:
    result = node.meta["val"]
    is_empty = any(type(length) is int and not length for length in result.shape[1:])
    return result.is_floating_point() and not is_empty


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    lowers(f"avg_pool{_rank}d", accepts=_averages_floats)(partial(_average_pool, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d", accepts=_averages_floats)(_adaptive_average_pool)
