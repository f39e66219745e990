"""Finds the products that are better computed transposed: a few rows times a large matrix whose
terms lie along memory, as a linear layer's weights do.

The few rows are packed and lie along the lanes. The large matrix, which would have to be transposed
to be packed, is read once where it lies, an element at a time.
"""

from __future__ import annotations

from tunewright.backends.cpu.schedule.records import Turned, is_short
from tunewright.ir.analysis import element_stride, is_affine
from tunewright.ir.nodes import Definition, Value, spans_of, walk

_MOST_ROWS = 256
_LEAST_BYTES = 64 << 10


def turnable_products(definition: Definition) -> dict[Value, Turned]:
    whole = {span.axis: span.hint for span in spans_of(definition)}
    found: dict[Value, Turned] = {}
    for dot in walk(definition.body):
        if not (isinstance(dot, Value) and dot.op == "dot" and dot.dtype.kind == "f"):
            continue
        for few, matrix in (dot.operands, dot.operands[::-1]):
            rows = [axis for axis in dot.axes if axis not in matrix.axes]
            if len(rows) != 1 or is_short(rows[0]) or not _has_terms_along_memory(matrix, dot):
                continue
            columns = [whole.get(axis, axis.hint) for axis in dot.axes if axis not in few.axes]
            if whole.get(rows[0], rows[0].hint) <= min(_MOST_ROWS, max(columns, default=0)):
                found.setdefault(dot, Turned(rows[0], matrix))
    return found


def _has_terms_along_memory(matrix: Value, dot: Value) -> bool:
    if matrix.op != "load" or matrix.mask or not all(map(is_affine, matrix.indices)):
        return False
    strides = [element_stride(matrix.attribute, matrix.indices, axis) for axis in dot.over]
    return matrix.attribute.hint >= _LEAST_BYTES and 1 in strides
