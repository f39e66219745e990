"""Recognises a kernel that is a matrix product and nothing else, which a BLAS can run."""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.ir.dtypes import is_half
from tunewright.ir.nodes import Array, Axis, Block, Definition, Loop, Span, Statement, Store, Value

Recipe = list[tuple[int, list[int | None]]]
"""For the left, right and result: its parameter, and its dimension for each of `matmul`'s."""


def bare_product(definition: Definition, *, halves: bool = False) -> Recipe | None:
    """With `halves`, all three arrays may be of one half type."""
    loop = _only_effect(definition.body)
    store = _only_effect(loop.body) if isinstance(loop, Loop) else None
    if not isinstance(loop, Loop) or not isinstance(store, Store) or store.atomic:
        return None
    in_halves = halves and is_half(store.array.dtype) and store.value.op == "cast"
    dot = store.value.operands[0] if in_halves else store.value
    if dot.op != "dot" or dot.dtype.kind != "f" or len(dot.over) != 1:
        return None
    factors = [o.operands[0] if in_halves and o.op == "cast" else o for o in dot.operands]
    if any(factor.op != "load" or factor.dtype != store.array.dtype for factor in factors):
        return None
    accesses = [*((f.attribute, f.operands) for f in factors), (store.array, store.indices)]
    found = [_whole_axes(array, indices, loop.spans) for array, indices in accesses]
    left, right, result = (axes or [] for axes in found)
    rows = [axis for axis in result if axis in left and axis not in right]
    columns = [axis for axis in result if axis in right and axis not in left]
    if not all(found) or set(result) != set(dot.axes) or not (rows or columns):
        return None
    row, column = (axes[-1] if axes else None for axes in (rows, columns))
    (inner,) = dot.over
    batch = [axis for axis in result if axis not in (row, column)]
    orders = ([*batch, row, inner], [*batch, inner, column], [*batch, row, column])
    return [
        (definition.parameters.index(array), [axes.index(a) if a in axes else None for a in order])
        for (array, _), axes, order in zip(accesses, (left, right, result), orders, strict=True)
    ]


def _only_effect(block: Block) -> Statement | None:
    effects = [statement for statement in block if not isinstance(statement, Value)]
    return effects[0] if len(effects) == 1 else None


def _whole_axes(array: Array, indices: Sequence[Value], spans: Sequence[Span]) -> list[Axis] | None:
    """The axis of each dimension, if the kernel covers each from end to end."""
    axes = []
    for index, extent in zip(indices, array.shape, strict=True):
        span = next((span for span in spans if index.axes == (span.axis,)), None)
        if span and index.op == "add" and index.operands[0] is span.start:
            whole = index.operands[1].op == "iota" and span.begin.known == 0 and span.end is extent
        else:
            whole = not span and index.op == "iota" and index.axes[0].length is extent
        if not whole or index.axes[0] in axes:
            return None
        axes.append(index.axes[0])
    return axes
