"""Which lowering each pointwise op takes."""

from __future__ import annotations

from tunewright.backends.math import basic, elementary
from tunewright.backends.math.lanes import Lanes, Lowering, where
from tunewright.backends.webgpu.scalars import integers
from tunewright.backends.webgpu.scalars.casts import wrapped
from tunewright.backends.webgpu.scalars.lanes import Scalar
from tunewright.ir.dtypes import DType

_FOR_INTEGERS: dict[str, Lowering] = {**basic.LOWERINGS, **integers.LOWERINGS}
_FOR_FLOATS: dict[str, Lowering] = {
    **basic.LOWERINGS,
    **elementary.LOWERINGS,
    "subtract": lambda a, b: a - b.distinct(),  # x - x is not always zero.
    "fma": lambda a, b, c: a.multiply_add(b, c, loose=True),
    "sign": lambda x: where(abs(x) > 0, x.like(1).function("copysign", x), abs(x)),
    "fmax": lambda a, b: where((b > a) | a.is_nan(), b, a),
    "fmin": lambda a, b: where((b < a) | a.is_nan(), b, a),
}
_MAY_OVERFLOW = (
    *("add", "subtract", "multiply", "negative", "absolute"),
    *("invert", "floor_divide", "gcd", "power", "left_shift"),
)


def lower_pointwise(op: str, dtype: DType, *operands: Scalar) -> Lanes:
    if dtype.kind == "f":
        if op in elementary.LOWERINGS and len(operands) == 2:
            a, b = operands
            operands = a.disguised(b), b.disguised(a)
        return _FOR_FLOATS[op](*operands)
    if op == "multiply_high" and dtype.itemsize < 4:
        return operands[0] * operands[1] >> 8 * dtype.itemsize
    result = _FOR_INTEGERS[op](*operands)
    return wrapped(operands[0].like(result), dtype) if op in _MAY_OVERFLOW else result
