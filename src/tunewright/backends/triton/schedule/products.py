"""Tells which dots are matrix products that `tl.dot` takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tunewright.backends.triton.targets import Target
from tunewright.ir.dtypes import FLOAT32, FLOAT64, is_half
from tunewright.ir.nodes import Axis, Value

SMALLEST_SIDE = 16


class Product(NamedTuple):
    left: Value
    right: Value
    """The factors. They are the halves themselves, if both were cast from one half type."""
    batch: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    inner: tuple[Axis, ...]
    columns: tuple[Axis, ...]

    @property
    def sides(self) -> tuple[tuple[Axis, ...], ...]:
        return self.rows, self.inner, self.columns

    def transposed(self) -> Product:
        return Product(self.right, self.left, self.batch, self.columns, self.inner, self.rows)


def matrix_product(value: Value, size: Callable[[Axis], int], target: Target) -> Product | None:
    takes_dtype = value.dtype == FLOAT32 or (value.dtype == FLOAT64 and target.float64_dots)
    if value.op != "dot" or not takes_dtype:
        return None
    left, right = value.operands
    if value.dtype == FLOAT32 and left.op == right.op == "cast":
        first, second = left.operands[0], right.operands[0]
        if is_half(first.dtype) and first.dtype == second.dtype:
            left, right = first, second
    batch = tuple(axis for axis in value.axes if axis in left.axes and axis in right.axes)
    rows = tuple(axis for axis in value.axes if axis not in right.axes)
    columns = tuple(axis for axis in value.axes if axis not in left.axes)
    product = Product(left, right, batch, rows, value.over, columns)
    is_large = all(math.prod(map(size, side)) >= SMALLEST_SIDE for side in product.sides)
    return product if is_large else None
