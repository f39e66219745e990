"""Orders a stage's kernels so that each old value is read before it is overwritten."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tunewright.backends.arrays import byte_span
from tunewright.runtime.overlap import may_overlap
from tunewright.runtime.program import View


class Access(NamedTuple):
    """What one kernel touches. An array that it changes element for element is only `written`."""

    read: tuple[View, ...]
    written: tuple[View, ...]


class Order(NamedTuple):
    kernels: Sequence[int]
    clashes: frozenset[int] = frozenset()
    """The written ports for which no order is right."""


def safe_order(accesses: Sequence[Access], distances: Mapping[tuple[int, int], int]) -> Order:
    """`distances` has the bytes from a written port to a read one, where they share an array."""
    before: dict[int, set[int]] = {number: set() for number in range(len(accesses))}
    clashes, reordered = set(), set()
    for reader, (reads, _) in enumerate(accesses):
        for writer, (_, writes) in enumerate(accesses):
            for read, written in ((read, written) for read in reads for written in writes):
                distance = distances.get((written.slot, read.slot))
                if read.slot == written.slot and writer < reader:
                    before[reader].add(writer)
                elif distance is not None and _overlap(written, read, distance):
                    before[writer].add(reader)
                    clashes |= {written.slot} if reader == writer else set()
                    reordered |= {written.slot} if reader > writer else set()
    if clashes or not reordered:
        return Order(range(len(accesses)), frozenset(clashes))
    try:
        return Order(list(TopologicalSorter(before).static_order()))
    except CycleError:
        return Order((), frozenset(reordered))


def _overlap(first: View, second: View, distance: int) -> bool:
    apart = distance + second.offset - first.offset
    low, high = byte_span(first.shape, first.strides, first.dtype.itemsize)
    start, end = byte_span(second.shape, second.strides, second.dtype.itemsize)
    if max(low, apart + start) >= min(high, apart + end):
        return False
    # NumPy judges by addresses alone, and reads neither outline.
    origin = np.empty(1, first.dtype)
    moved = as_strided(origin, (2, 1), (apart, 0))[1]
    outlines = as_strided(origin, *first[3:]), as_strided(moved, *second[3:])
    return may_overlap(*outlines)
