"""Traces a call of a `@kernel`. It is translated here, to learn which arrays it writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.access.aliasing import may_overlap
from tunewright.graph.tracing.memory import Buffer, dense_strides
from tunewright.graph.tracing.outside.capture import capture
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import as_array, example, to_node
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, is_number, pin
from tunewright.language.frontend.records import ScalarType
from tunewright.language.signature import class_of_count
from tunewright.language.source import KernelSource
from tunewright.runtime.signature import ArrayGuard

_UNKNOWN_COUNT = 1 << 14
"""What to plan for where a loop's length is computed by the plan itself."""


def call_kernel(
    source: KernelSource, args: Any, kwargs: Any, unwrapped: Callable[[Any], Any]
) -> None:
    recording, given = current(), source.by_name(args, kwargs)
    examples: dict[str, Any] = {}
    arrays: dict[str, ArrayTracer] = {}
    for name, value in given.items():
        if name in source.constants or value is None or is_number(value):
            known = unwrapped(pin(value)) if name in source.constants else example(value)
            examples[name] = source.operand(name, known)
        elif type(value) in (ArrayTracer, np.ndarray):
            arrays[name] = as_array(value)
            if arrays[name].is_scalar:
                examples[name] = np.asarray(_UNKNOWN_COUNT).astype(value.dtype)[()]
        else:
            refuse(f"passing a {value.__class__.__name__} to a kernel is not compiled")
    signature = source.signature(
        {name: examples[name] if name in examples else _layout(arrays[name]) for name in given}
    )
    variant = source.variant(signature._replace(in_memory=frozenset(examples.keys() & arrays)))
    recording.watches.update({id(watch): watch for watch in variant.watches})
    arrays |= {name: capture(array, name) for name, array in variant.captured.items()}

    operands = {name: arrays[name].node for name in arrays}
    for name, declared in signature.arguments.items():
        if isinstance(declared, ScalarType) and name not in arrays:
            operands[name] = to_node(given[name], declared.dtype)
            if name in variant.counts and type(given[name]) is NumberTracer:
                recording.tape.decide(class_of_count, given[name].tape_entry)
    order = {name: examples.get(name) for name in given}
    call = KernelNode(source, order, operands, recording.location())
    assignments = [
        _write(call, name, arrays)
        for name in arrays
        if name in variant.written and call.same.get(name, name) not in call.results
    ]
    recording.calls.append(call)
    for assign in filter(None, assignments):
        assign()


def _layout(array: ArrayTracer) -> ArrayGuard:
    strides = array.known_strides or dense_strides(array.shape, array.itemsize)
    return ArrayGuard(array.dtype, array.shape, strides)


def _write(
    call: KernelNode, name: str, arrays: dict[str, ArrayTracer]
) -> Callable[[], None] | None:
    """If the kernel must write a copy, gives the function that assigns that to the array."""
    target = arrays[name]
    buffer, steps = target.buffer, target.steps or ()
    target.require_writable()
    sharing = [other for other in arrays if arrays[other].buffer is buffer]
    first, *repeats = same = [other for other in sharing if (arrays[other].steps or ()) == steps]
    if any(may_overlap(target, arrays[other]) for other in sharing if other not in same):
        refuse(f"a kernel's write to {name}, beside a view that may overlap it, is not compiled")

    in_place = same == sharing and all(step.op in VIEWS for step in steps)
    base = _memory_to_write(buffer) if in_place else emit.copy(target.node)
    view = ArrayTracer(Buffer(base), None).viewed(*steps).node if in_place else base
    call.operands |= dict.fromkeys(same, view)
    call.same |= dict.fromkeys(repeats, first)
    slot = base.attribute if base.op in ("input", "written") else None
    written = call.results[first] = emit.node("written", (), base.shape, base.dtype, slot)
    if not in_place:
        return lambda: target.overwrite(written)
    buffer.hold(written)
    buffer.resident = written
    return None


def _memory_to_write(buffer: Buffer) -> Node:
    node = buffer.node
    if node is buffer.resident:
        return node
    if node is buffer.unset:
        return emit.node("empty", (), node.shape, node.dtype)
    return emit.copy(node)
