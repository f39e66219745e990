"""A declared op's `reduce` in a traced function."""

from __future__ import annotations

import math
from typing import Any

from tunewright.graph.declared.op import DeclaredOp, sorted_axes
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import as_array, result
from tunewright.graph.tracing.stand_ins.scalars import pin


def traced_reduce(
    op: DeclaredOp, array: Any, axis: Any = 0, *, keepdims: Any = False
) -> ArrayTracer:
    x, checker = as_array(array), op._checker
    dtype = checker.closed_dtype(x.dtype)
    checked, axes = checker.checked(dtype), sorted_axes(pin(axis), x.ndim)
    current().watches.update({id(watch): watch for watch in checked.watches})
    if checked.combiner is None:
        refuse(f"{checker.name}.reduce is not compiled, since {checked.reason}")
    kept = [d for d in range(x.ndim) if d not in axes]
    shape = tuple(x.shape[d] for d in kept)
    length, node = math.prod(x.shape[d] for d in axes), emit.cast(x.node, dtype)
    if not length:
        node = emit.full(shape, op._empty_result(dtype), dtype)
    elif length == 1:
        node = emit.copy(emit.reshape(node, shape))
    else:
        along = axes[0]
        order = (*kept[:along], *axes, *kept[along:])
        if order != tuple(range(x.ndim)):
            node = emit.node("transpose", [node], tuple(x.shape[d] for d in order), dtype, order)
        terms = emit.reshape(node, (*shape[:along], length, *shape[along:]))
        node = emit.node("fold", [terms], shape, dtype, (checked.combiner, along))
    if pin(keepdims):
        node = emit.reshape(node, tuple(1 if d in axes else n for d, n in enumerate(x.shape)))
    return result(node, [x])
