"""Which lowering each pointwise op takes."""

from __future__ import annotations

from tunewright.backends.math import basic, elementary
from tunewright.backends.math.lanes import Lanes, Lowering, where
from tunewright.backends.webgpu.scalars import integers
from tunewright.backends.webgpu.scalars.casts import wrapped
from tunewright.backends.webgpu.scalars.lanes import Scalar
from tunewright.ir.dtypes import DType
from tunewright.ir.ops import POINTWISE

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
_STAY_IN_RANGE = {
    *("sign", "multiply_high", "remainder", "fmod", "maximum", "minimum", "where"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "right_shift", "bitwise_count"),
    *(name for name, op in POINTWISE.items() if op.gives_bool),
}
"""Any other result is wrapped to its dtype, which may be narrower than its register."""


def lower_pointwise(op: str, dtype: DType, *operands: Scalar) -> Lanes:
    if dtype.kind == "f":
        if op in elementary.LOWERINGS and len(operands) == 2:
            a, b = operands
            operands = a.disguised(b), b.disguised(a)
        return _FOR_FLOATS[op](*operands)
    if op == "multiply_high" and dtype.itemsize < 4:
        return operands[0] * operands[1] >> 8 * dtype.itemsize
    result = _FOR_INTEGERS[op](*operands)
    return result if op in _STAY_IN_RANGE else wrapped(operands[0].like(result), dtype)
