"""Chooses the int64 values that are held in an i32, which changes no result.

Those are the values that always fit, and those of which only the low bits are used, as in an
address. So a kernel needs the adapter's 64-bit integers only if it computes with large numbers.
"""

from __future__ import annotations

from tunewright.backends.webgpu.ranges import Ranges
from tunewright.ir.dtypes import INT32, INT64, DType
from tunewright.ir.nodes import Block, Loop, Store, Value, walk

_MODULAR = {
    *("add", "subtract", "multiply", "negative"),
    *("invert", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("where", "broadcast", "rename", "iota"),
}
"""The low bits of their results follow from the low bits of their operands."""


class Widths:
    def __init__(self, block: Block, ranges: Ranges) -> None:
        self.fits = ranges.fits
        self._whole: set[Value] = set()
        statements = list(walk(block))
        for loop in (statement for statement in statements if isinstance(statement, Loop)):
            self._whole.update(loop.operands, (carry.following for carry in loop.carries))
        for statement in reversed(statements):
            if isinstance(statement, Store):
                self._whole.update(filter(None, (statement.value, statement.expected)))
            elif not (isinstance(statement, Value) and self._takes_low_bits(statement)):
                self._whole.update(statement.operands)

    def held(self, value: Value) -> DType:
        """The dtype in which the value is named and kept."""
        widens = value.op == "cast" and value.operands[0].dtype.kind in "biu"
        is_cut = (widens or value.op in _MODULAR) and value not in self._whole
        return INT32 if value.dtype == INT64 and (is_cut or self.fits(value)) else value.dtype

    def computed(self, value: Value) -> DType:
        """The dtype in which an op takes its operands, apart from a condition."""
        operands = value.operands[1:] if value.op == "where" else value.operands
        if operands[0].dtype != INT64:
            return operands[0].dtype
        if self._takes_low_bits(value):
            return INT32
        result_fits = value.dtype != INT64 or self.fits(value)
        return INT32 if result_fits and all(map(self.fits, operands)) else INT64

    def _takes_low_bits(self, value: Value) -> bool:
        if value.op == "cast":
            return value.dtype.kind in "iu" and value.dtype.itemsize <= 4
        return value.op == "load" or (value.op in _MODULAR and self.held(value) == INT32)
