"""Python's numbers as operands: they take the dtype of the array that they meet."""

from __future__ import annotations

from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.recording import current
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin, replay
from tunewright.ir.dtypes import (
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    is_half,
    kind_of,
    part_dtype,
)
from tunewright.runtime.host_ops import fits, rounded

_DEFAULT_DTYPES = {int: INT64, float: FLOAT64, complex: COMPLEX128}
_KINDS_TAKEN = {int: "iufc", float: "fc", complex: "c"}


def is_weak(value: Any) -> bool:
    return value.__class__ in _DEFAULT_DTYPES


def takes_weakly(value: Any, dtype: DType) -> bool:
    """Whether it is a Python number that becomes one of this dtype with no cast between."""
    return kind_of(dtype) in _KINDS_TAKEN.get(value.__class__, "")


def example(number: Any) -> Any:
    return number.tape_entry.example if type(number) is NumberTracer else number


def number_dtype(number: NumberTracer) -> DType:
    return _DEFAULT_DTYPES.get(number.__class__) or emit.supported(number.dtype)


def number_node(value: Any, dtype: DType) -> Node:
    """Raises OverflowError for a Python integer that does not fit."""
    if value.__class__ is int and not fits(example(value), dtype):
        raise OverflowError(f"the Python integer {example(value)} does not fit {dtype}")
    if type(value) is not NumberTracer or value.tape_entry.pinned:
        return emit.constant(example(value), dtype)
    if dtype.kind == "c":
        if is_weak(value) and value.__class__ is not complex:
            return emit.cast(number_node(value, part_dtype(dtype)), dtype)
        parts = (replay(part, value) for part in (np.real, np.imag))
        return emit.node("complex", [number_node(p, part_dtype(dtype)) for p in parts], (), dtype)
    if is_half(dtype):
        # Rounding to float32 first could give another half, and a GPU may have no float64.
        return emit.cast(number_node(replay(rounded, dtype, value), FLOAT32), dtype)
    node = emit.node("number", (), (), dtype)
    current().tape.number_nodes[node] = value.tape_entry
    return node


def power_shortcut(dtype: DType, exponent: Any) -> np.ufunc | None:
    """The ufunc that `**` calls in place of `power`, where that shows in the result."""
    if exponent.__class__ is float and (dtype.kind == "c" or dtype == np.float16):
        return np.sqrt if exponent == 0.5 else None
    if exponent.__class__ is int and dtype.kind == "c":
        return {2: np.square, -1: np.reciprocal}.get(pin(exponent))
    return None
