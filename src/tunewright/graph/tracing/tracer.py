"""Traces one call, and gathers everything that the planner and the runtime need to know of it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.backends.arrays import DeviceArray
from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node, topological_order
from tunewright.graph.tracing import emit, functions, products  # noqa: F401  (they fill the tables)
from tunewright.graph.tracing.arrays import ArrayTracer
from tunewright.graph.tracing.capture import capture, protect_argument
from tunewright.graph.tracing.formulas import FORMULAS
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.recording import (
    ACTIVE,
    MAX_STEPS,
    Recording,
    Unsupported,
    current,
    refuse,
    watch_float_errors,
)
from tunewright.graph.tracing.registry import HANDLERS
from tunewright.graph.tracing.results import Results
from tunewright.graph.tracing.scalars import NumberTracer
from tunewright.graph.tracing.structure import leaf_names, unflatten
from tunewright.graph.tracing.tape import NUMBER_TYPES, Derive, Entry, Tape, settle
from tunewright.ir.formulas import SCIPY_UFUNCS
from tunewright.runtime.overlap import may_overlap, may_overlap_itself
from tunewright.runtime.signature import ARRAY_TYPES, Guard
from tunewright.support.location import Location
from tunewright.support.purity import is_immutable, keeps_default
from tunewright.support.watch import Watch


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


def trace(function: Callable[..., Any], leaves: Sequence[Any], structure: Hashable) -> Trace:
    """Raises Unsupported if the call cannot be compiled, and anything if NumPy would raise."""
    code = getattr(function, "__code__", None)
    start = Location(code.co_filename, code.co_firstlineno) if code else None
    parameters = code.co_varnames[: code.co_argcount] if code else ()
    names = leaf_names(parameters, len(leaves), structure)
    first = Recording(function, Tape(leaves), start, traces_creation=True)
    outcome = _attempt(first, names, structure)
    if isinstance(outcome, Unsupported) and first.traced_creation and first.steps <= MAX_STEPS:
        # NumPy can itself do what is not compiled, such as `np.triu(np.ones(...))`, on real arrays.
        second = Recording(function, Tape(leaves), start, traces_creation=False)
        retried = _attempt(second, names, structure)
        if isinstance(retried, Trace) or second.steps > first.steps:
            outcome = retried
    if isinstance(outcome, Unsupported):
        raise outcome
    return outcome


def compiled_names() -> list[str]:
    """The public name of everything that is traced, for the manual."""
    ufuncs = {f"{'scipy.special' if name in SCIPY_UFUNCS else 'np'}.{name}" for name in FORMULAS}
    return sorted(ufuncs | {name for name in HANDLERS if "__" not in name})


def _attempt(recording: Recording, names: list[str], structure: Hashable) -> Trace | Unsupported:
    token = ACTIVE.set(recording)
    try:
        return _record(names, structure)
    except (Unsupported, Exception):
        if (refusal := recording.refusal) is None:
            raise
        refusal.guards = recording.tape.guards()
        refusal.watches = tuple(recording.watches.values())
        refusal.derive = recording.tape.decisions() if recording.steps <= MAX_STEPS else None
        # Its frames would keep the call's arrays alive in a cached fallback.
        return refusal.with_traceback(None)
    finally:
        ACTIVE.reset(token)


def _record(names: list[str], structure: Hashable) -> Trace:
    recording = current()
    tape = recording.tape
    watch_float_errors()
    stand_ins = [_argument(leaf, name) for leaf, name in zip(tape.leaves, names, strict=True)]
    inputs = {each.buffer: each.node for each in stand_ins if type(each) is ArrayTracer}
    args, kwargs = unflatten(stand_ins, structure, protect_argument)
    returned = capture(recording.function, "the function")(*args, **kwargs)
    if recording.refusal is not None:
        raise recording.refusal
    for is_intact, name in recording.copies.values():
        if not is_intact():
            refuse(f"the function changes {name}")

    written = {
        buffer.slot: buffer.node
        for buffer, initial in inputs.items()
        if buffer.slot is not None and buffer.node is not initial
    }
    _require_separate_arguments(written, names)
    to_copy = {s: n for s, n in written.items() if (n.op, n.attribute) != ("written", s)}
    results = Results(returned, len(names), to_copy)
    operands = (node for call in recording.calls for node in call.operands.values())
    nodes = topological_order([*results.outputs, *operands])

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
    )


def _argument(leaf: Entry, name: str) -> Any:
    value, kind = leaf.example, type(leaf.example)
    if kind in ARRAY_TYPES:
        node = emit.node("input", (), value.shape, emit.supported(value.dtype), leaf.position)
        return ArrayTracer(Buffer(node, slot=leaf.position, resident=node), value.strides)
    if kind in NUMBER_TYPES:
        return NumberTracer(leaf)
    if issubclass(kind, np.ndarray):
        refuse(f"{name} is a {kind.__name__}, and subclasses of ndarray are not compiled")
    stand_in = capture(value, name)
    if not (is_immutable(value) or keeps_default(value, "__eq__") or _is_method(value)):
        # An equal object would pass the guard, but the watches are on this one.
        current().tape.decide(operator.is_, leaf, value)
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
    if recording.compares_identity and not tape.decide(_all_distinct, *arrays, *captured):
        refuse("`is` is not compiled when one array is passed under two names")
    for slot in written:
        target = tape.leaves[slot]
        others = [leaf for leaf in arrays if leaf is not target]
        if may_overlap_itself(target.example):
            refuse(f"{names[slot]} is written, and its elements overlap")
        if not tape.decide(_can_write, target, *others, *captured):
            if not _is_writable(target.example):
                raise ValueError(f"{names[slot]} is read-only")
            refuse(f"{names[slot]} is written, and overlaps another array")


def _all_distinct(*arrays: NDArray[Any]) -> bool:
    return len(set(map(id, arrays))) == len(arrays)


def _is_writable(array: Any) -> bool:
    return bool(array.writable if type(array) is DeviceArray else array.flags.writeable)


def _can_write(target: NDArray[Any], *others: NDArray[Any]) -> bool:
    return _is_writable(target) and not any(may_overlap(target, other) for other in others)
