"""Types, literals and brackets in Triton source."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from tunewright.ir.dtypes import FLOAT32, DType, is_half


def type_name(dtype: DType) -> str:
    return "tl.int1" if dtype.kind == "b" else f"tl.{dtype.name}"


def atom(text: str) -> str:
    """The expression, in brackets if an operator or a subscript could split it."""
    if text.isidentifier():
        return text
    whole = ast.parse(text, mode="eval").body
    if isinstance(whole, ast.Call | ast.Subscript | ast.Attribute) or whole.col_offset:
        return text
    return f"({text})"


def plain_number(number: np.generic) -> str:
    """As Python spells it. Triton gives it a type from its context."""
    value: Any = number.item()
    if not isinstance(value, float):
        return repr(value)
    if not math.isfinite(value):
        return f'float("{value}")'
    short = float(str(number))
    return repr(short if number.dtype.type(short) == number else value)


def typed_number(number: np.generic) -> str:
    """A scalar of exactly the number's dtype and value."""
    dtype = number.dtype
    if is_half(dtype):
        return f"{typed_number(number.astype(FLOAT32))}.to({type_name(dtype)})"
    if would_lose_sign(number):
        bits, pattern = 8 * dtype.itemsize, int(number.view(f"u{dtype.itemsize}"))
        return f"tl.full((), {pattern:#x}, tl.uint{bits}).to(tl.float{bits}, bitcast=True)"
    return f"tl.full((), {plain_number(number)}, {type_name(dtype)})"


def would_lose_sign(number: np.generic) -> bool:
    """Whether it is -0.0 or a negative NaN."""
    value: Any = number.item()
    return math.copysign(1, value) < 0 and not value < 0
