"""Runs a graph whose leaves are at hand. It is known by its structure, and so is planned once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.protocol import Backend
from tunewright.graph import meaning
from tunewright.graph.nodes import VIEWS, Node, topological_order
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.strategies import DEFAULT_STRATEGY, Policy
from tunewright.graph.tracing import Trace
from tunewright.runtime.dispatch import LeafDispatcher, make_room
from tunewright.runtime.execute import MISS, run_program
from tunewright.runtime.signature import guard_for

_WORTH_PLANNING = 2_000_000
"""The elements that NumPy goes through in about the time that planning takes."""
_NODE_ELEMENTS = 200
_MOST_ARRAYS = 64
_NO_GAIN = frozenset({*VIEWS, "known", "input", "constant", "host", "part", "matmul"})
"""NumPy takes no time over these, or no more than a plan does."""


@dataclass
class _Segment:
    work: int
    """The elements that its operations go through."""
    fixed: dict[int, bytes]
    """By their places, the constants that are compiled in. The others are passed at run time."""
    spent: int = 0
    dispatcher: LeafDispatcher = field(default_factory=LeafDispatcher)


class SegmentCache:
    def __init__(self, name: str, backend: Backend, policy: Policy) -> None:
        self._name, self._backend = name, backend
        self._strategy = DEFAULT_STRATEGY._replace(policy=policy)
        self._segments: dict[Hashable, _Segment] = {}
        self.plans = 0
        """How many it has made."""

    def run(
        self, roots: Sequence[Node], array_of: Callable[[Node], NDArray[Any]]
    ) -> tuple[list[NDArray[Any]], int]:
        """A fresh array for each of the distinct roots, and the work that NumPy is spared.

        A graph that NumPy evaluates counts only if it has come before, and so will be planned.
        """
        order = topological_order(roots)
        arrays = {node: array_of(node) for node in order if node.op in ("known", "input")}
        numbers = [node for node in order if node.op == "constant" and _may_vary(node)]
        key = _key(order, roots, arrays, set(numbers))
        if (segment := self._segments.get(key)) is None:
            make_room(self._segments)
            literals = (n for n, node in enumerate(numbers) if _looks_literal(node.attribute))
            fixed = {n: numbers[n].attribute.tobytes() for n in literals}
            segment = self._segments[key] = _Segment(sum(map(_work, order)), fixed)
        kept = {n: b for n, b in segment.fixed.items() if numbers[n].attribute.tobytes() == b}
        if len(kept) < len(segment.fixed):
            segment = self._segments[key] = _Segment(segment.work, kept, segment.spent)

        has_recurred = segment.spent > 0
        segment.spent += segment.work + _NODE_ELEMENTS * len(order)
        if segment.spent < _WORTH_PLANNING or not segment.work or len(arrays) > _MOST_ARRAYS:
            return _evaluate(order, roots, arrays), segment.work if has_recurred else 0
        given = arrays | {node: node.attribute for n, node in enumerate(numbers) if n not in kept}
        results = segment.dispatcher(*given.values())
        if results is MISS:
            trace = _trace(order, roots, given)
            program = Specialisation(self._name, trace, self._backend, self._strategy).program
            self.plans += 1
            segment.dispatcher._install(program)
            # Another thread may have changed the settings meanwhile.
            results = run_program(replace(program, watches=()), list(given.values()))
        return [results] if type(results) is np.ndarray else list(results), segment.work


def _may_vary(constant: Node) -> bool:
    """A power of one half is a square root only where it is a constant."""
    dtype = constant.dtype
    is_plain = dtype.kind in "iu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))
    return is_plain and bool(constant.attribute != 0.5)


def _looks_literal(number: Any) -> bool:
    """One with many digits has probably been computed, and will be another the next time."""
    return number.dtype.kind != "f" or bool(type(number)(f"{number:.4g}") == number)


def _key(
    order: Sequence[Node], roots: Sequence[Node], arrays: dict[Node, Any], numbers: set[Node]
) -> Hashable:
    places = {node: n for n, node in enumerate(order)}
    place, rows = places.__getitem__, []
    for node in order:
        op, attribute = node.op, node.attribute
        if op == "constant":
            attribute = None if node in numbers else attribute.tobytes()
        elif node in arrays:
            op, attribute = "input", arrays[node].strides
        rows.append((op, node.shape, node.dtype, attribute, *map(place, node.operands)))
    return tuple(rows), tuple(map(place, roots))


def _work(node: Node) -> int:
    if node.op in _NO_GAIN:
        return 0
    if node.op in ("update", "scatter"):
        return node.operands[1].size
    return max([node.size, *(operand.size for operand in node.operands if node.op != "gather")])


def _trace(order: Sequence[Node], roots: Sequence[Node], given: dict[Node, Any]) -> Trace:
    """Its nodes are new, since the call goes on to change those that it has."""
    slots = {node: slot for slot, node in enumerate(given)}
    new: dict[Node, Node] = {}
    for node in order:
        if node in slots:
            op = "number" if node.op == "constant" else "input"
            new[node] = replace(node, op=op, attribute=slots[node])
        else:
            new[node] = replace(node, operands=tuple(new[each] for each in node.operands))
    outputs = (
        new[root] if root.operands else Node("copy", (new[root],), root.shape, root.dtype)
        for root in roots
    )
    names = {slot: f"value{slot}" for slot in slots.values()}
    guards = tuple(map(guard_for, given.values()))
    return Trace(guards, (), (), None, 0, tuple(outputs), None, names, ())


def _evaluate(
    order: Sequence[Node], roots: Sequence[Node], arrays: dict[Node, Any]
) -> list[NDArray[Any]]:
    uses = Counter([*roots, *(operand for node in order for operand in node.operands)])
    values = dict(arrays)
    with np.errstate(all="ignore"):
        for node in order:
            if node not in arrays:
                values[node] = meaning.evaluate(node, [values[n] for n in node.operands], ())
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
    taken, results = set(map(id, arrays.values())), []
    for root in roots:
        value = values[root]
        results.append(value if value.flags.owndata and id(value) not in taken else value.copy())
        taken.add(id(value))
    return results
