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
from tunewright.backends.math import elementary
from tunewright.backends.math.lanes import Lowering
from tunewright.ir.dtypes import DType

__all__ = ["LOWERINGS", "convert", "lower_pointwise", "register_type"]


def _by_kind(for_integers: Lowering, for_floats: Lowering) -> Lowering:
    return lambda a, b: (for_floats if a.type.is_float else for_integers)(a, b)


LOWERINGS: dict[str, Lowering] = {
    **basic.LOWERINGS,
    **integers.LOWERINGS,
    **elementary.LOWERINGS,
    **{
        op: _by_kind(lowering, elementary.LOWERINGS[op])
        for op, lowering in integers.LOWERINGS.items()
        if op in elementary.LOWERINGS
    },
}


def lower_pointwise(
    fn: Function, target: Target, op: str, dtype: DType, operands: Sequence[Reg]
) -> Reg:
    """Emit the op. `dtype` is the one its operands share; the result has the widest one's lanes.

    A few ops branch, so the caller may find itself in a new basic block.
    """
    lanes = max(operand.type.lanes for operand in operands)
    signed = dtype.kind in "if"
    values = [Vector(fn, target, fn.splat(x, lanes), signed) for x in operands]
    return values[0].like(LOWERINGS[op](*values)).reg
