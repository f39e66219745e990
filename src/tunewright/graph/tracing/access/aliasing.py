"""Writes from one view of an array to another.

A graph reads before it writes. NumPy mostly does, by copying what overlaps, but in a few cases its
result depends on the order of its loop. Those are left to NumPy.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.tracing.access.regions import Span, region_of
from tunewright.graph.tracing.memory import dense_strides
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer

_IN_ORDER = (
    "a write from an overlapping view, which NumPy makes element by element, is not compiled"
)


def may_overlap(target: ArrayTracer, other: Any) -> bool:
    if type(other) is not ArrayTracer or other.selection or other.buffer is not target.buffer:
        return False
    shape = target.buffer.node.shape
    first, second = (region_of(shape, array.steps or ())[0] for array in (target, other))
    return not any(map(Span.misses, first.spans, second.spans))


def require_apart(target: ArrayTracer, source: Any) -> None:
    if may_overlap(target, source) and source.size > 1:
        refuse(_IN_ORDER)


def require_plain_copy(target: ArrayTracer, source: Any) -> None:
    """In one dimension, NumPy's assignment allows for overlap only at equal or opposed strides."""
    if target.ndim != 1 or type(source) is not ArrayTracer or source.selection:
        return
    if source.buffer is not target.buffer or source.size < 2:
        return
    if target.known_strides and source.known_strides:
        mine, theirs = target.known_strides[0], source.known_strides[-1]
        if mine == theirs or mine * theirs <= 0:
            return
    if not may_overlap(target, source):
        return
    if (course := _course(target)) and course == _course(source):
        return  # Their strides are equal in any layout.
    written, read = _places(target), _places(source)
    if written is None or read is None or written.size != read.size:
        refuse(_IN_ORDER)
    is_shifted = written[1] - written[0] == read[1] - read[0]
    if not is_shifted and np.isin(read[read != written], written).any():
        refuse(_IN_ORDER)


def _course(line: ArrayTracer) -> list[int] | None:
    """The step that a view with one long axis takes along each dimension of its buffer."""
    region, rest = region_of(line.buffer.node.shape, line.steps or ())
    return None if rest else [span.step * (span.extent > 1) for span in region.spans]


def _places(line: ArrayTracer) -> NDArray[Any] | None:
    """Where a view with one long axis has its elements, as the buffer counts them in C order."""
    shape = line.buffer.node.shape
    region, rest = region_of(shape, line.steps or ())
    if rest or any(span.shift for span in region.spans):
        return None
    strides = dense_strides(shape, 1)
    first = sum(map(operator.mul, (span.start for span in region.spans), strides))
    step = sum(map(operator.mul, _course(line) or (), strides))
    return np.asarray(first + step * np.arange(line.size))
