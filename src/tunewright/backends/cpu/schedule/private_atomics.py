"""Lets threads accumulate in their own copies of a small array, and join them at the end.

Cores that update the same few cache lines spend their time passing those lines around.
"""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from tunewright.backends.cpu.schedule.records import (
    Buffer,
    Fill,
    LoopStep,
    Nest,
    Schedule,
    parallel_steps,
)
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.liberties import ATOMICS, allows
from tunewright.ir.nodes import Array, Axis, Store, Value, walk
from tunewright.ir.ops import REDUCTIONS

_LARGEST_BYTES = 256 << 10
_STEPS_PER_ELEMENT = 64
"""A thread clears and joins its copy a few times a launch, which the loop's work must dwarf."""


def privatise_atomics(schedule: Schedule) -> None:
    for step in parallel_steps(schedule.steps):
        accesses: dict[Array, list[Store | None]] = defaultdict(list)
        for statement in walk(step.loop.body):
            if isinstance(statement, Store):
                accesses[statement.array].append(None if statement.previous else statement)
            elif isinstance(statement, Value) and statement.op == "load":
                accesses[statement.attribute].append(None)
        work = math.prod(span.hint for span in step.spans)
        for array, stores in accesses.items():
            op, *others = {store and store.atomic for store in stores}
            elements = array.hint // array.dtype.itemsize
            worthwhile = array.hint <= _LARGEST_BYTES and work >= _STEPS_PER_ELEMENT * elements
            pays = not others and array.shape and worthwhile
            if op in REDUCTIONS and pays and allows(ATOMICS, array.dtype, op):
                buffer = _copy_for(array, op, step, schedule)
                schedule.private.update(dict.fromkeys(filter(None, stores), buffer))


def _copy_for(array: Array, op: str, step: LoopStep, schedule: Schedule) -> Buffer:
    dtype = array.dtype
    axes = tuple(
        Axis("element", extent, extent.known or 16, extent.known) for extent in array.shape
    )
    buffer = Buffer(dtype, axes, laid_out=True, outlives_group=True)
    number = np.asarray(REDUCTIONS[op].identity(dtype)).astype(dtype)[()]
    identity = Value("constant", (), dtype, attribute=number)
    step.before.append(Nest([Fill(buffer, Value("broadcast", (identity,), dtype, axes))]))
    own = Value("bound", (), dtype, axes)
    schedule.homes[own] = buffer
    indices = tuple(Value("iota", (), INT64, (axis,)) for axis in axes)
    changed = Value("not_equal", (own, identity), BOOL, axes)
    step.after.append(Nest([Store(array, indices, own, mask=changed, atomic=op)]))
    return buffer
