"""Numbers of each dtype as the solver's terms, and back."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import z3

from tunewright.ir.dtypes import DType, kind_of

Term: TypeAlias = Any

_FLOAT_FORMATS = {"float16": (5, 11), "bfloat16": (8, 8), "float32": (8, 24), "float64": (11, 53)}


class NoMeaning(Exception):
    """The theories have nothing to stand for this op or dtype."""


def sort_of(dtype: DType) -> Any:
    if dtype.kind == "b":
        return z3.BoolSort()
    if dtype.kind in "iu":
        return z3.BitVecSort(8 * dtype.itemsize)
    if dtype.name not in _FLOAT_FORMATS:
        raise NoMeaning(f"the solver has no {dtype}")
    return z3.FPSort(*_FLOAT_FORMATS[dtype.name])


def literal(number: Any, dtype: DType) -> Term:
    sort = sort_of(dtype)
    if dtype.kind == "b":
        return z3.BoolVal(bool(number))
    bits = np.asarray(number).astype(dtype).view(f"u{dtype.itemsize}").item()
    vector = z3.BitVecVal(bits, 8 * dtype.itemsize)
    # Unsimplified, NaNs of different bits stay different terms.
    return z3.fpBVToFP(vector, sort) if kind_of(dtype) == "f" else vector


def number_of(term: Term, dtype: DType) -> Any:
    """The NumPy scalar that a value of a model stands for."""
    if dtype.kind == "b":
        return np.bool_(z3.is_true(term))
    if kind_of(dtype) == "f":
        if term.isNaN():
            return dtype.type(np.nan)
        term = z3.simplify(z3.fpToIEEEBV(term))
    return np.array(term.as_long(), f"u{dtype.itemsize}").view(dtype)[()]


def left_open(name: str, sort: Any, *operands: Term) -> Term:
    """A result that depends on the processor. A proof must hold whatever it is.

    Only the very same operands share one, since equal ones may be NaNs of different bits.
    """
    return z3.Const("!".join([name, *(str(operand.get_id()) for operand in operands)]), sort)


def bits_of(x: Term) -> Term:
    """The theory has one NaN, so its sign and its payload are left open."""
    fraction = x.sbits() - 1
    payload = left_open("payload", z3.BitVecSort(fraction), x)
    nan = z3.Concat(
        left_open("sign", z3.BitVecSort(1), x),
        z3.BitVecVal(-1, x.ebits()),
        z3.If(payload == 0, z3.BitVecVal(1, fraction), payload),
    )
    return z3.If(z3.fpIsNaN(x), nan, z3.fpToIEEEBV(x))


def same(a: Term, b: Term, *, signed_zeros: bool = True) -> Term:
    """Whether they have the same bits, but that all NaNs are alike."""
    if signed_zeros or not z3.is_fp(a):
        return a == b
    return z3.Or(a == b, z3.And(z3.fpIsZero(a), z3.fpIsZero(b)))
