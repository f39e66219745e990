"""Whether two steps of a store may name one element at the same time."""

from __future__ import annotations

from tunewright.ir.analysis import is_fixed
from tunewright.ir.nodes import Axis, Loop, Span, Store, Value
from tunewright.ir.passes.index_ranges import form_of


def may_collide(store: Store, loop: Loop | None) -> bool:
    """False only if the element tells which group, and which place in its tile, stored it."""
    spans = loop.spans if loop else ()
    groups = all(any(_tells_group(index, span) for index in store.indices) for span in spans)
    places = all(any(_tells_place(index, axis) for index in store.indices) for axis in store.axes)
    return not (groups and places)


def _tells_place(index: Value, axis: Axis) -> bool:
    return index.axes == (axis,) and bool(index.slope(axis))


def _tells_group(index: Value, span: Span) -> bool:
    form = form_of(index)
    weight = form.pop(span.start, 0)
    varying = [(term, each) for term, each in form.items() if term and not is_fixed(term)]
    along = [(term.op, term.axes, each) for term, each in varying]
    return bool(weight) and along in ([], [("iota", (span.axis,), weight)])
