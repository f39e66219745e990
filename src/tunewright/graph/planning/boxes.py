"""Boxes: the evenly spaced sets of an array's elements that slices name."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tunewright.graph.nodes import Node, Shape
from tunewright.runtime.program import View

Box = tuple[range, ...]
Window = Sequence[tuple[int, int]]
"""A start and a step for each dimension."""

_MOST_RESIDUES = 8


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def size_of(boxes: Sequence[Box]) -> int:
    return sum(math.prod(map(len, box)) for box in boxes)


def box_of(window: Window, shape: Shape) -> Box:
    pairs = zip(window, shape, strict=True)
    return tuple([range(start, start + step * n, step) for (start, step), n in pairs])


def written_box(update: Node) -> Box:
    return box_of(update.attribute, update.operands[1].shape)


def window_of(box: Box) -> Window:
    return tuple((run.start, run.step if len(run) > 1 else 1) for run in box)


def within(outer: Box, inner: Box) -> Box:
    """The elements that `inner` picks from those of `outer`."""
    return tuple(
        range(big.start + small.start * big.step, big.start + small.stop * big.step, step)
        for big, small in zip(outer, inner, strict=True)
        for step in [big.step * small.step]
    )


def part_of(view: View, box: Box) -> View:
    offset, strides = view.offset, []
    for run, stride in zip(box, view.strides, strict=True):
        offset += run.start * stride
        strides.append(run.step * stride)
    return View(view.slot, view.dtype, offset, shape_of(box), tuple(strides))


def meet(first: Box, second: Box) -> bool:
    return all(map(_common, first, second))


def without(boxes: Sequence[Box], hole: Box) -> list[Box] | None:
    """Disjoint boxes for what is left of disjoint ones. None if the steps are too unlike."""
    left: list[Box] = []
    for box in boxes:
        shared = tuple(map(_common, box, hole))
        if not all(shared):
            left.append(box)
            continue
        for dimension, (run, cut) in enumerate(zip(box, shared, strict=True)):
            if (rests := _rests(_rising(run), cut)) is None:
                return None
            left += [(*shared[:dimension], rest, *box[dimension + 1 :]) for rest in rests if rest]
    return left


def _rising(run: range) -> range:
    if len(run) == 1:
        return range(run.start, run.start + 1)
    return run if run.step > 0 else run[::-1]


def _common(first: range, second: range) -> range:
    if not (first and second):
        return range(0)
    first, second = _rising(first), _rising(second)
    start, stop = max(first.start, second.start), min(first[-1], second[-1]) + 1
    step = math.lcm(first.step, second.step)
    if step == 1 or start >= stop:
        return range(start, stop)
    sparse, other = (first, second) if first.step > second.step else (second, first)
    onwards = sparse[-((sparse.start - start) // sparse.step) :]
    found = next((n for n in onwards[: other.step] if n in other), stop)
    return _rising(range(found, stop, step))


def _rests(run: range, cut: range) -> list[range] | None:
    first, last = run.index(cut[0]), run.index(cut[-1])
    residues = cut.step // run.step if len(cut) > 1 else 1
    if residues > _MOST_RESIDUES:
        return None
    if residues > 1 and first < residues and len(run) - last <= residues:
        return [run[start::residues] for start in range(residues) if start != first]
    between = (run[first + start : last : residues] for start in range(1, residues))
    return [run[:first], *between, run[last + 1 :]]
