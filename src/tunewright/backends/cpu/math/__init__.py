"""Every pointwise op and cast as inline LLVM code, with NumPy's results.

Operands are scalars or vectors of any power-of-two length, and all lengths give the same bits. No
value makes the code trap, so lanes that are masked off may hold anything.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.backends.cpu.llvm.builder import Function
from tunewright.backends.cpu.llvm.types import Reg
from tunewright.backends.cpu.math import basic, integers
from tunewright.backends.cpu.math.casts import convert, register_type
from tunewright.backends.cpu.math.lanes import Vector
from tunewright.backends.cpu.targets import Target
from tunewright.backends.math.lanes import Lowering
from tunewright.ir.dtypes import DType

__all__ = ["convert", "lower_pointwise", "register_type"]


def _lowering(op: str, dtype: DType) -> Lowering:
    if op in basic.LOWERINGS:
        return basic.LOWERINGS[op]
    if dtype.kind != "f":
        return integers.LOWERINGS[op]
    # Many programs never need these, and start sooner without them.
    from tunewright.backends.math import elementary

    return elementary.LOWERINGS[op]


def lower_pointwise(
    fn: Function, target: Target, op: str, dtype: DType, operands: Sequence[Reg]
) -> Reg:
    """Emit the op. `dtype` is the one its operands share; the result has the widest one's lanes.

    A few ops branch, so the caller may find itself in a new basic block.
    """
    lanes = max(operand.type.lanes for operand in operands)
    signed = dtype.kind in "if"
    values = [Vector(fn, target, fn.splat(x, lanes), signed) for x in operands]
    return values[0].like(_lowering(op, dtype)(*values)).reg
