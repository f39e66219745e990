"""How each pointwise op is spelt. `{0}`, `{1}` and `{2}` stand for its operands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tunewright.backends.triton.scalars.text import plain_number, would_lose_sign
from tunewright.ir.dtypes import FLOAT32, DType

_ARITHMETIC = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
INFIX = _ARITHMETIC | _COMPARISONS

_FOR_ALL = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in INFIX.items()},
    "where": "tl.where({0}, {1}, {2})",
    "invert": "~{0}",
}

_FOR_INTEGERS = {
    **_FOR_ALL,
    "negative": "-{0}",
    "absolute": "tl.where({0} < 0, -{0}, {0})",
    "sign": "({0} > 0).to({0}.dtype) - ({0} < 0).to({0}.dtype)",
    "maximum": "tl.maximum({0}, {1})",
    "minimum": "tl.minimum({0}, {1})",
    "floor_divide": "tw_integer_floor_divide({0}, {1})",
    "remainder": "tw_integer_remainder({0}, {1})",
    "fmod": "tw_integer_fmod({0}, {1})",
    "power": "tw_integer_power({0}, {1})",
    "gcd": "tw_gcd({0}, {1})",
    "left_shift": "tw_left_shift({0}, {1})",
    "right_shift": "tw_right_shift({0}, {1})",
    "multiply_high": "tw_multiply_high({0}, {1})",
    "bitwise_count": "tw_bitwise_count({0})",
}

LIBDEVICE = {
    **{op: op for op in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf")},
    **{op: op for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "sqrt", "trunc")},
    **{f"arc{op}": f"a{op}" for op in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "rint": "nearbyint",
    "arctan2": "atan2",
    "power": "pow",
    "hypot": "hypot",
    "fmod": "fmod",
    "ldexp": "ldexp",
}
"""The name of each op that NVIDIA's and AMD's libraries both have. `tl.exp` and its kin are
approximations that miss the bound of 4 ULP."""

_FOR_FLOATS = {
    **_FOR_ALL,
    **{op: f"libdevice.{name}({{0}})" for op, name in LIBDEVICE.items()},
    **{
        op: f"libdevice.{LIBDEVICE[op]}({{0}}, {{1}})"
        for op in ("arctan2", "power", "hypot", "fmod")
    },
    # Triton's minus subtracts from zero, which leaves 0.0 positive.
    "negative": "{0} * -1.0",
    "absolute": "tl.abs({0})",
    "sign": "tw_sign({0})",
    "fma": "tl.fma({0}, {1}, {2})",
    "divide": "{0} / {1}",
    "floor_divide": "tw_floor_divide({0}, {1})",
    "remainder": "tw_remainder({0}, {1})",
    "maximum": "tw_maximum({0}, {1})",
    "minimum": "tw_minimum({0}, {1})",
    "fmax": "tl.maximum({0}, {1})",
    "fmin": "tl.minimum({0}, {1})",
    "isnan": "{0} != {0}",
    "isinf": 'tl.abs({0}) == float("inf")',
    "isfinite": 'tl.abs({0}) < float("inf")',
    "signbit": "tw_bits({0}) < 0",
    "floor": "tl.floor({0})",
    "ceil": "tl.ceil({0})",
    "copysign": "tw_copysign({0}, {1})",
    "nextafter": "tw_nextafter({0}, {1})",
    "ldexp": "tw_ldexp({0}, {1})",
    "cbrt": "tw_cbrt({0})",
    "logaddexp": "tw_logaddexp({0}, {1})",
    "logaddexp2": "tw_logaddexp2({0}, {1})",
}

# In float32, `/` and `tl.sqrt` are approximate.
_FOR_FLOAT32 = {**_FOR_FLOATS, "divide": "tl.div_rn({0}, {1})", "sqrt": "tl.sqrt_rn({0})"}

_ONE = "tl.full((), 1, {0}.dtype)"
_WHOLE_POWERS: dict[float, str] = {
    1: "{0}",
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    4: "({0} * {0}) * ({0} * {0})",
}
_FLOAT_POWERS = {
    **_WHOLE_POWERS,
    -1: f"tw_divide({_ONE}, {{0}})",
    -2: f"tw_divide(tw_divide({_ONE}, {{0}}), {{0}})",
    0.5: "tw_root({0})",
    1.5: "tw_root({0}) * tl.abs({0})",
    -0.5: f"tw_divide({_ONE}, tw_root({{0}}))",
    -1.5: f"tw_divide(tw_divide({_ONE}, tw_root({{0}})), tl.abs({{0}}))",
}


def template(op: str, dtype: DType) -> str:
    if dtype.kind != "f":
        return _FOR_INTEGERS[op]
    return (_FOR_FLOAT32 if dtype == FLOAT32 else _FOR_FLOATS)[op]


def template_with_constant(op: str, number: np.generic) -> str | None:
    """A cheaper spelling for when the second operand is this number, if there is one."""
    value: Any = number.item()
    if number.dtype.kind == "f":
        if op == "divide" and abs(math.frexp(value)[0]) == 0.5 and 2**-100 < abs(value) < 2**100:
            return f"{{0}} * {1 / value!r}"
        return _FLOAT_POWERS.get(value) if op == "power" else None
    if op == "power":
        return _WHOLE_POWERS.get(value)
    if op in ("left_shift", "right_shift") and 0 <= value < 8 * number.dtype.itemsize:
        return f"{{0}} {'<<' if op == 'left_shift' else '>>'} {value}"
    if op not in ("floor_divide", "remainder") or value <= 0:
        return None
    divides = op == "floor_divide"
    if value.bit_count() == 1:
        return f"{{0}} >> {value.bit_length() - 1}" if divides else f"{{0}} & {value - 1}"
    if number.dtype.kind == "u":
        return "{0} // {1}" if divides else "{0} % {1}"
    return f"tw_{op}_by_positive({{0}}, {{1}})"


def beside_operator(op: str, number: np.generic) -> str | None:
    """The number without its type, if Triton would take it exactly from the other operand's."""
    if op not in INFIX or number.dtype.kind == "b" or would_lose_sign(number):
        return None
    value: Any = number.item()
    if op in _ARITHMETIC:
        return plain_number(number)
    # A comparison first makes an int32 or a float32 of it.
    if number.dtype == FLOAT32 and 1e-37 < abs(value) < 1e38:
        return plain_number(number)
    return plain_number(number) if abs(value) < 2**24 and value == int(value) else None
