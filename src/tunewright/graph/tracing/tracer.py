"""Traces one call, and gathers everything that the planner and the runtime need to know of it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.calls import functions, products  # noqa: F401  (tables)
from tunewright.graph.tracing.calls.formulas import FORMULAS
from tunewright.graph.tracing.hosted import host  # noqa: F401  (tables)
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.outside.capture import capture, protect_argument
from tunewright.graph.tracing.recording import (
    ACTIVE,
    STAYS_QUIET,
    Recording,
    Unsupported,
    current,
    refuse,
    watch_float_errors,
)
from tunewright.graph.tracing.registry import HANDLERS, not_compiled
from tunewright.graph.tracing.results import Results
from tunewright.graph.tracing.stand_ins import quick  # noqa: F401  (tables)
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer
from tunewright.graph.tracing.stand_ins.tape import NUMBER_TYPES, Derive, Entry, Tape, settle
from tunewright.graph.tracing.structure import leaf_names, unflatten
from tunewright.ir.formulas import SCIPY_UFUNCS
from tunewright.runtime.host_ops import all_distinct, can_write, is_writable
from tunewright.runtime.overlap import may_overlap_itself
from tunewright.runtime.signature import ARRAY_TYPES, Guard
from tunewright.support.location import Location
from tunewright.support.purity import is_immutable, keeps_default
from tunewright.support.watch import Watch

_MOST_REPLAYED = 200


@dataclass(frozen=True)
class Trace:
    """Slots count the leaves, then the captured arrays, then the derived numbers."""

    guards: tuple[Guard, ...]
    watches: tuple[Watch, ...]
    captured: tuple[NDArray[Any], ...]
    derive: Derive | None
    """Gives the derived numbers from the leaves, or None if the trace does not apply."""
    derived_count: int
    outputs: tuple[Node, ...]
    """Distinct nodes, each to be computed into fresh memory of any layout."""
    finish: Callable[..., Any] | None
    """Makes the return value from the leaves followed by an array for each output.

    Without it the call returns None, its one output, or a tuple of its several outputs.
    """
    names: dict[int, str]
    updates: tuple[tuple[int, Node], ...]
    """Each argument that is changed, with the output that `finish` copies into it."""
    calls: tuple[KernelNode, ...] = ()
    """The kernels that it calls, in order. They change arguments in place."""
    constants: frozenset[int] = frozenset()
    """The places among `captured` of the arrays that are the trace's own, and never change."""
    host_steps: tuple[tuple[str, Location | None], ...] = ()
    """For each call that NumPy runs as a step of the plan, why, and where it is."""


def trace(function: Callable[..., Any], leaves: Sequence[Any], structure: Hashable) -> Trace:
    """Raises Unsupported if the call cannot be compiled, and anything if NumPy would raise."""
    start, names = start_and_names(function, leaves, structure)
    first = Recording(function, Tape(leaves), start, traces_creation=True)
    outcome = _attempt(first, names, structure)
    if isinstance(outcome, Unsupported) and first.traced_creation and not first.is_too_long:
        # NumPy can itself do what is not compiled, such as `np.triu(np.ones(...))`, on real arrays.
        second = Recording(function, Tape(leaves), start, traces_creation=False)
        retried = _attempt(second, names, structure)
        if isinstance(retried, Trace) or second.steps > first.steps:
            outcome = retried
    if isinstance(outcome, Unsupported):
        raise outcome
    return outcome


def start_and_names(
    function: Callable[..., Any], leaves: Sequence[Any], structure: Hashable
) -> tuple[Location | None, list[str]]:
    code = getattr(function, "__code__", None)
    start = Location(code.co_filename, code.co_firstlineno) if code else None
    parameters = code.co_varnames[: code.co_argcount] if code else ()
    return start, leaf_names(parameters, len(leaves), structure)


def compiled_names() -> list[str]:
    """The public name of everything that is traced, for the manual."""
    ufuncs = {f"{'scipy.special' if name in SCIPY_UFUNCS else 'np'}.{name}" for name in FORMULAS}
    handled = (name for name, handler in HANDLERS.items() if handler is not not_compiled)
    return sorted(ufuncs | {name for name in handled if "__" not in name})


def _attempt(recording: Recording, names: list[str], structure: Hashable) -> Trace | Unsupported:
    token = ACTIVE.set(recording)
    try:
        return conclude(run_function(names, structure), names)
    except (Unsupported, Exception):
        if (refusal := recording.refusal) is None:
            raise
        refusal.guards = recording.tape.guards()
        refusal.watches = tuple(recording.watches.values())
        refusal.derive = recording.tape.decisions() if _is_brief(recording.tape) else None
        refusal.largest = recording.largest
        # Its frames would keep the call's arrays alive in a cached fallback.
        return refusal.with_traceback(None)
    finally:
        ACTIVE.reset(token)


def _is_brief(tape: Tape) -> bool:
    """A call that falls back must not first repeat a long loop's arithmetic."""
    return len(tape.steps) <= _MOST_REPLAYED


def run_function(names: list[str], structure: Hashable) -> Any:
    """Runs it on stand-ins, under the recording that is active."""
    recording = current()
    watch_float_errors()
    recording.arguments = list(map(_argument, recording.tape.leaves, names))
    args, kwargs = unflatten(recording.arguments, structure, protect_argument)
    # Another front end's graph has no surroundings to watch.
    if hasattr(type(recording.function), "on_tracers"):
        return recording.function.on_tracers(*args)  # type: ignore[attr-defined]
    return capture(recording.function, "the function")(*args, **kwargs)


def conclude(returned: Any, names: list[str]) -> Trace:
    recording = current()
    tape = recording.tape
    if recording.refusal is not None:
        raise recording.refusal
    for is_intact, name in recording.copies.values():
        if not is_intact():
            refuse(f"the function changes {name}")

    buffers = (each.buffer for each in recording.arguments if type(each) is ArrayTracer)
    written = {b.slot: b.node for b in buffers if b.slot is not None and b.node.op != "input"}
    _require_separate_arguments(written, names)
    to_copy = {s: n for s, n in written.items() if (n.op, n.attribute) != ("written", s)}
    results = Results(returned, len(names), to_copy)
    operands = (node for call in recording.calls for node in call.operands.values())
    nodes = topological_order([*results.roots, *operands])
    checks = () if recording.cutter else recording.fallible
    if checks and (unused := set(checks).difference(nodes)):
        reason = "a call that may raise, and whose result is not used, is not compiled"
        refuse(reason, unused.pop().location, segmentable=True)
    hosts = [node for node in nodes if node in recording.host_steps] if recording.host_steps else []

    slot_names, captured = dict(enumerate(names)), list[Any]()
    own, constants = set(recording.constants.values()), list[int]()
    for node in nodes:
        if node in recording.captured:
            array, name = recording.captured[node]
            settle(node, attribute=len(slot_names))
            slot_names[node.attribute] = name
            constants += [len(captured)] if node in own else []
            captured.append(array)
    derive, derived_count = tape.seal(nodes, len(slot_names))
    if not hasattr(type(recording.function), "on_tracers"):
        recording.watches["errstate"] = STAYS_QUIET
    return Trace(
        guards=tape.guards(),
        watches=tuple(recording.watches.values()),
        captured=tuple(captured),
        derive=derive,
        derived_count=derived_count,
        outputs=tuple(results.outputs),
        finish=results.finish(),
        names=slot_names,
        updates=results.updates,
        calls=tuple(recording.calls),
        constants=frozenset(constants),
        host_steps=tuple(dict.fromkeys((recording.host_steps[n], n.location) for n in hosts)),
    )


def _argument(leaf: Entry, name: str) -> Any:
    recording, value, kind = current(), leaf.example, type(leaf.example)
    if kind in ARRAY_TYPES:
        node = emit.node("input", (), value.shape, emit.supported(value.dtype), leaf.position)
        recording.largest = max(recording.largest, value.size)
        return ArrayTracer(Buffer(node, slot=leaf.position, resident=node), value.strides)
    if kind in NUMBER_TYPES:
        return value if recording.cutter else NumberTracer(leaf)
    if issubclass(kind, np.ndarray):
        refuse(f"{name} is a {kind.__name__}, and subclasses of ndarray are not compiled")
    stand_in = capture(value, name)
    if not (is_immutable(value) or keeps_default(value, "__eq__") or _is_method(value)):
        # An equal object would pass the guard, but the watches are on this one.
        recording.tape.decide(operator.is_, leaf, value)
    return stand_in


def _is_method(value: Any) -> bool:
    """Methods are equal only if their functions and their objects are the same."""
    return type(value) in (type(len), MethodType)


def _require_separate_arguments(written: dict[int, Node], names: list[str]) -> None:
    """The trace takes each array argument for an object and a buffer of its own."""
    recording = current()
    tape = recording.tape
    arrays = [leaf for leaf in tape.leaves if type(leaf.example) in ARRAY_TYPES]
    seen = (each for _, each in recording.stand_ins.values() if type(each) is ArrayTracer)
    captured = [each.buffer.captured for each in seen]
    if recording.compares_identity and not tape.decide(all_distinct, *arrays, *captured):
        refuse("`is` is not compiled when one array is passed under two names")
    for slot in written:
        target = tape.leaves[slot]
        others = [leaf for leaf in arrays if leaf is not target]
        if may_overlap_itself(target.example):
            refuse(f"{names[slot]} is written, and its elements overlap")
        if not tape.decide(can_write, target, *others, *captured):
            if not is_writable(target.example):
                raise ValueError(f"{names[slot]} is read-only")
            refuse(f"{names[slot]} is written, and overlaps another array")
