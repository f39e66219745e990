"""Arithmetic on a call's numbers, recorded so that Python itself can repeat it for each call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing.recording import current, require_quiet_float_errors
from tunewright.ir.dtypes import DTYPES
from tunewright.runtime.formula import Expected, Formula, Given, Made, Step
from tunewright.runtime.host_ops import fits
from tunewright.runtime.signature import ARRAY_TYPES, Guard, NumberGuard, ValueGuard, guard_for

Derive = Callable[..., tuple[Any, ...] | None]

_WIDE_TYPES = (complex, np.complex64, np.complex128, np.float16)
NUMBER_TYPES = frozenset(
    {int, float, np.longlong, np.ulonglong, *_WIDE_TYPES, *(d.type for d in DTYPES[1:])}
)


@dataclass(eq=False)
class Entry:
    """A leaf of the call, or the result of a function of earlier entries and of constants."""

    position: int
    example: Any
    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()
    pinned: bool = False
    """The trace applies only while this keeps the example's value."""


class Tape:
    def __init__(self, leaves: Sequence[Any]) -> None:
        self.leaves = [Entry(slot, leaf) for slot, leaf in enumerate(leaves)]
        self.steps: list[Entry] = []
        self.number_nodes: dict[Node, Entry] = {}
        self._applied: dict[Hashable, Entry] = {}

    def apply(self, function: Callable[..., Any], *operands: Any) -> Entry:
        """A step that the function repeats, as in each turn of a loop, is replayed once."""
        current().count_steps()
        require_quiet_float_errors()
        key = id(function), *((each,) if type(each) is int else id(each) for each in operands)
        if key in self._applied:
            return self._applied[key]
        example = function(*(each.example if type(each) is Entry else each for each in operands))
        entry = Entry(len(self.leaves) + len(self.steps), example, function, operands)
        self.steps.append(entry)
        self._applied[key] = entry
        return entry

    def decide(self, test: Callable[..., Any], *operands: Any) -> Any:
        """The outcome of a test, which every later call must share."""
        entry = self.apply(test, *operands)
        entry.pinned = True
        return entry.example

    def guards(self) -> tuple[Guard, ...]:
        return tuple(_guard(leaf) for leaf in self.leaves)

    def decisions(self) -> Derive | None:
        """A `derive` that only checks the outcomes met so far."""
        last = max((n for n, step in enumerate(self.steps) if step.pinned), default=None)
        return None if last is None else _replay(self.steps[: last + 1], set(), [])

    def seal(self, nodes: Sequence[Node], first_slot: int) -> tuple[Derive | None, int]:
        """Gives the `number` nodes their slots. Returns `derive` and its count of numbers."""
        fixed = {leaf for leaf in self.leaves if leaf.pinned}
        constant: set[Entry] = set()
        for step in self.steps:
            if all(each in fixed or each in constant for each in _entries(step.operands)):
                constant.add(step)
        fixed |= constant | {step for step in self.steps if step.pinned}

        # A launch checks the range of the arguments that it converts. The rest is checked here.
        launched = set(nodes) if all(node.size for node in nodes) else set()
        checked = {(e, n.dtype) for n, e in self.number_nodes.items() if n in launched}
        for node, entry in self.number_nodes.items():
            by_launch = entry.function is None and (entry, node.dtype) in checked
            if type(entry.example) is int and entry not in fixed and not by_launch:
                self.decide(fits, entry, node.dtype)

        slots: dict[Entry, int] = {}
        for node in nodes:
            if node.op != "number":
                continue
            entry = self.number_nodes[node]
            if entry in fixed:
                settle(node, op="constant", attribute=node.dtype.type(entry.example))
            elif entry.function is None:
                settle(node, attribute=entry.position)
            else:
                settle(node, attribute=slots.setdefault(entry, first_slot + len(slots)))
        steps = [step for step in self.steps if step not in constant]
        return (_replay(steps, constant, list(slots)) if steps else None), len(slots)


def settle(node: Node, **fields: Any) -> None:
    """Fills in what is known of a node only when the trace ends, before anyone else sees it."""
    for name, value in fields.items():
        object.__setattr__(node, name, value)


def _entries(operands: Sequence[Any]) -> list[Entry]:
    return [each for each in operands if type(each) is Entry]


def _guard(leaf: Entry) -> Guard:
    value, kind = leaf.example, type(leaf.example)
    if kind in ARRAY_TYPES:
        return guard_for(value)
    # The type alone of an array subclass is enough to tell that the call falls back.
    if (kind in NUMBER_TYPES and not leaf.pinned) or issubclass(kind, np.ndarray):
        return NumberGuard(kind)
    return ValueGuard(value)


def _replay(steps: list[Entry], constant: set[Entry], wanted: list[Entry]) -> Derive:
    # Only positions are kept of the leaves, so that the traced call's arrays can be freed.
    made = {entry: Made(n) for n, entry in enumerate(steps)}

    def operand(each: Any) -> Any:
        if type(each) is not Entry:
            return each
        return each.example if each in constant else made.get(each, Given(each.position))

    replayed = [
        Step(s.function, tuple(map(operand, s.operands)), Expected(s.example, s.pinned))
        for s in steps
        if s.function is not None
    ]
    return Formula(replayed, [made[entry] for entry in wanted]).derive
