"""Indices that are known only at run time, checked to be in range before anything uses them."""

from __future__ import annotations

from typing import Any

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.facts import known_bound, same_values
from tunewright.graph.tracing.recording import catches_errors, current, refuse
from tunewright.graph.tracing.stand_ins.operands import to_node
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin, replay
from tunewright.graph.tracing.stand_ins.tape import Entry
from tunewright.ir.dtypes import INT64
from tunewright.runtime.host_ops import position, slice_length, slice_start

_RECENT_CHECKS = 8
_MOST_STEPS = 32
"""How much of a number's history is studied. What has more is taken to vary."""


def varies(value: Any) -> bool:
    """Whether it is a number that another call of this trace may give another value."""
    if type(value) is not NumberTracer:
        return False
    history = _history(value.tape_entry)
    return history is None or any(entry.function is None for entry in history)


def _history(*entries: Entry) -> list[Entry] | None:
    """The entries that these are computed from, in order, leaving out the pinned ones."""
    found: set[Entry] = set()
    pending = list(entries)
    while pending:
        entry = pending.pop()
        if not entry.pinned and entry not in found:
            found.add(entry)
            pending += [each for each in entry.operands if type(each) is Entry]
        if len(found) > _MOST_STEPS:
            return None
    return sorted(found, key=lambda entry: entry.position)


def slides(item: slice) -> bool:
    """Whether the slice's bounds can move while its length stays, as those of `i : i + 4` can."""
    if not (varies(item.start) and varies(item.stop)):
        return False
    start, stop = item.start.tape_entry, item.stop.tape_entry
    history = _history(start, stop)
    if history is None:
        return True
    leaves = [entry for entry in history if entry.function is None]
    for nudged in (leaves, *([leaf] for leaf in leaves)):
        try:
            values = _with_one_added(history, nudged)
            moved = int(values[start]) - int(start.example)
            if moved and moved == int(values[stop]) - int(stop.example):
                return True
        except (ArithmeticError, ValueError):
            continue
    return False


def _with_one_added(history: list[Entry], nudged: list[Entry]) -> dict[Entry, Any]:
    values: dict[Entry, Any] = {}
    for entry in history:
        operands = (values.get(e, e.example) if type(e) is Entry else e for e in entry.operands)
        value = entry.function(*operands) if entry.function else entry.example
        values[entry] = value + 1 if entry in nudged else value
    return values


def sliding_window(item: slice, extent: int) -> tuple[Node, range]:
    """A slice's first index, and its example. Another length, as by clipping, is another trace."""
    step = pin(item.step)
    bounds = (item.start.tape_entry, item.stop.tape_entry, step, extent)
    current().tape.decide(slice_length, *bounds)
    start = to_node(replay(slice_start, item.start, step, extent), INT64)
    return start, range(extent)[bounds[0].example : bounds[1].example : step]


def number_position(index: NumberTracer, extent: int, axis: int) -> Node:
    """A call whose index is out of range matches no trace, and so raises as NumPy does."""
    if catches_errors():
        return emit.constant(position(pin(index), extent, axis), INT64)
    return to_node(replay(position, index, extent, axis), INT64)


def array_position(indices: Node, extent: int, axis: int) -> Node:
    """Indices that the plan itself checks, unless they are certain to be in range."""
    indices, fallible = emit.cast(indices, INT64), current().fallible
    if not indices.size or known_bound(indices) <= extent:
        return indices
    if not extent:
        raise IndexError(f"axis {axis} is empty, so that every index is out of range")
    if catches_errors():
        refuse("an index that may be out of range is not compiled inside a `try` block")
    for checked in fallible[-_RECENT_CHECKS:]:
        is_alike = checked.op == "position" and checked.attribute == (extent, axis)
        if is_alike and same_values(checked.operands[0], indices):
            return checked
    fallible.append(emit.node("position", [indices], indices.shape, INT64, (extent, axis)))
    return fallible[-1]
