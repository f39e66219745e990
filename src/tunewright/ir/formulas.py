"""Every ufunc that is compiled, in terms of the op table. Operands have the loop's dtypes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from tunewright.ir.dtypes import BOOL, FLOAT64, INT32, UINT64, DType
from tunewright.ir.ops import POINTWISE


class _Typed(Protocol):
    @property
    def dtype(self) -> DType: ...


T = TypeVar("T", bound=_Typed)

SCIPY_UFUNCS = frozenset({"erf", "expit"})

COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}

BOOL_FORMS = {
    **dict.fromkeys(("add", "maximum", "fmax", "logical_or"), "bitwise_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "logical_and"), "bitwise_and"),
    "logical_xor": "bitwise_xor",
}
INTEGER_FORMS = {"fmax": "maximum", "fmin": "minimum"}


def op_for(name: str, kind: str) -> str:
    """The op that does a ufunc's work on this kind of dtype."""
    return (BOOL_FORMS if kind == "b" else {} if kind == "f" else INTEGER_FORMS).get(name, name)


def ufunc_formulas(
    op: Callable[..., T],
    cast: Callable[[T, DType], T],
    copy: Callable[[T], T],
    full_like: Callable[[T, float, DType], T],
) -> dict[str, Callable[..., T | tuple[T, ...]]]:
    """The formulas over a front end's own values. `op` takes plain numbers beside them."""

    def direct(name: str, *operands: T) -> T:
        return op(op_for(name, operands[0].dtype.kind), *operands)

    def logical(name: str, a: T, b: T) -> T:
        return op(BOOL_FORMS[name], cast(a, BOOL), cast(b, BOOL))

    def compare(name: str, a: T, b: T) -> T:
        if a.dtype == b.dtype:
            return op(name, a, b)
        # int64 beside uint64: a negative number is below every unsigned one.
        signed, if_negative = (a, (-1, 0)) if a.dtype.kind == "i" else (b, (0, -1))
        unsigned = op(name, cast(a, UINT64), cast(b, UINT64))
        return op("where", op("less", signed, 0), COMPARISONS[name](*if_negative), unsigned)

    def float_only(name: str, x: T) -> T:
        return op(name, x) if x.dtype.kind == "f" else copy(x)

    def classify(name: str, x: T) -> T:
        return op(name, x) if x.dtype.kind == "f" else full_like(x, name == "isfinite", BOOL)

    def reciprocal(x: T) -> T:
        if x.dtype.kind == "f":
            return op("divide", 1, x)
        # NumPy converts an infinity for zero, and what that gives depends on the processor.
        with np.errstate(all="ignore"):
            of_zero = int(np.reciprocal(np.zeros(1, x.dtype))[0])
        of_others = cast(op("divide", 1, cast(x, FLOAT64)), x.dtype)
        return op("where", op("equal", x, 0), of_zero, of_others)

    def heaviside(x: T, at_zero: T) -> T:
        step = op("where", op("equal", x, 0), at_zero, cast(op("greater", x, 0), x.dtype))
        return op("where", op("isnan", x), x, step)

    def lcm(a: T, b: T) -> T:
        unsigned = np.dtype(f"u{a.dtype.itemsize}")
        x, y = (cast(op("absolute", each), unsigned) for each in (a, b))
        return cast(op("multiply", op("floor_divide", x, op("gcd", x, y)), y), a.dtype)

    def modf(x: T) -> tuple[T, T]:
        whole = op("trunc", x)
        return op("copysign", op("where", op("isinf", x), 0, op("subtract", x, whole)), x), whole

    def frexp(x: T) -> tuple[T, T]:
        regular = op("bitwise_and", op("isfinite", x), op("not_equal", x, 0))
        size = op("where", regular, op("absolute", x), 0.5)
        # The logarithm may be off by one next to a power of two, which the scaled value shows.
        guess = op("floor", op("log2", size))
        scaled = op("ldexp", size, op("negative", guess))
        above = [cast(op("greater_equal", scaled, bound), x.dtype) for bound in (1, 2)]
        exponent = op("add", guess, op("add", *above))
        return op("ldexp", x, op("negative", exponent)), cast(exponent, INT32)

    def spacing(x: T) -> T:
        away = op("where", op("less", x, 0), -math.inf, full_like(x, math.inf, x.dtype))
        return op("subtract", op("nextafter", x, away), x)

    def times(numerator: float, denominator: float, x: T) -> T:
        return op("multiply", x, x.dtype.type(numerator) / x.dtype.type(denominator))

    def clip(x: T, low: T, high: T) -> T:
        return direct("minimum", direct("maximum", x, low), high)

    return {
        **{
            name: partial(direct, name)
            for name in POINTWISE
            if name not in ("fma", "where", "multiply_high")
        },
        **{name: partial(compare, name) for name in COMPARISONS},
        **{name: partial(logical, name) for name in ("logical_and", "logical_or", "logical_xor")},
        **{name: partial(float_only, name) for name in ("floor", "ceil", "trunc")},
        **{name: partial(classify, name) for name in ("isnan", "isinf", "isfinite")},
        **dict.fromkeys(("deg2rad", "radians"), partial(times, math.pi, 180)),
        **dict.fromkeys(("rad2deg", "degrees"), partial(times, 180, math.pi)),
        **dict.fromkeys(("positive", "conjugate"), copy),
        "absolute": lambda x: copy(x) if x.dtype == BOOL else op("absolute", x),
        "clip": clip,
        "divmod": lambda a, b: (op("floor_divide", a, b), op("remainder", a, b)),
        "expit": lambda x: op("divide", 1, op("add", 1, op("exp", op("negative", x)))),
        "fabs": lambda x: op("absolute", x),
        "float_power": lambda a, b: op("power", a, b),
        "frexp": frexp,
        "heaviside": heaviside,
        "lcm": lcm,
        "ldexp": lambda x, exponent: op("ldexp", x, cast(exponent, x.dtype)),
        "logical_not": lambda x: op("invert", cast(x, BOOL)),
        "modf": modf,
        "reciprocal": reciprocal,
        "spacing": spacing,
        "square": lambda x: op("multiply", x, x),
    }
