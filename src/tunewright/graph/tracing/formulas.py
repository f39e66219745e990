"""Every ufunc that is compiled, in terms of the op table. Operands have the loop's dtypes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing.emit import cast, copy, full
from tunewright.graph.tracing.emit import pointwise as op
from tunewright.ir.dtypes import BOOL, FLOAT64, INT32, UINT64
from tunewright.ir.ops import POINTWISE

Formula = Callable[..., Node | tuple[Node, ...]]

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


def _direct(name: str, *operands: Node) -> Node:
    return op(op_for(name, operands[0].dtype.kind), *operands)


def _logical(name: str, a: Node, b: Node) -> Node:
    return op(BOOL_FORMS[name], cast(a, BOOL), cast(b, BOOL))


def _compare(name: str, a: Node, b: Node) -> Node:
    if a.dtype == b.dtype:
        return op(name, a, b)
    # int64 beside uint64: a negative number is below every unsigned one.
    signed, if_negative = (a, (-1, 0)) if a.dtype.kind == "i" else (b, (0, -1))
    unsigned = op(name, cast(a, UINT64), cast(b, UINT64))
    return op("where", op("less", signed, 0), COMPARISONS[name](*if_negative), unsigned)


def _float_only(name: str, x: Node) -> Node:
    return op(name, x) if x.dtype.kind == "f" else copy(x)


def _classify(name: str, x: Node) -> Node:
    return op(name, x) if x.dtype.kind == "f" else full(x.shape, name == "isfinite", BOOL)


def _reciprocal(x: Node) -> Node:
    if x.dtype.kind == "f":
        return op("divide", 1, x)
    # NumPy converts an infinity for zero, and what that gives depends on the processor.
    with np.errstate(all="ignore"):
        of_zero = int(np.reciprocal(np.zeros(1, x.dtype))[0])
    of_others = cast(op("divide", 1, cast(x, FLOAT64)), x.dtype)
    return op("where", op("equal", x, 0), of_zero, of_others)


def _heaviside(x: Node, at_zero: Node) -> Node:
    step = op("where", op("equal", x, 0), at_zero, cast(op("greater", x, 0), x.dtype))
    return op("where", op("isnan", x), x, step)


def _lcm(a: Node, b: Node) -> Node:
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    x, y = (cast(op("absolute", each), unsigned) for each in (a, b))
    return cast(op("multiply", op("floor_divide", x, op("gcd", x, y)), y), a.dtype)


def _modf(x: Node) -> tuple[Node, Node]:
    whole = op("trunc", x)
    return op("copysign", op("where", op("isinf", x), 0, op("subtract", x, whole)), x), whole


def _frexp(x: Node) -> tuple[Node, Node]:
    regular = op("bitwise_and", op("isfinite", x), op("not_equal", x, 0))
    size = op("where", regular, op("absolute", x), 0.5)
    # The logarithm may be off by one next to a power of two, which the scaled value shows.
    guess = op("floor", op("log2", size))
    scaled = op("ldexp", size, op("negative", guess))
    above = [cast(op("greater_equal", scaled, bound), x.dtype) for bound in (1, 2)]
    exponent = op("add", guess, op("add", *above))
    return op("ldexp", x, op("negative", exponent)), cast(exponent, INT32)


def _spacing(x: Node) -> Node:
    away = op("where", op("less", x, 0), -math.inf, full((), math.inf, x.dtype))
    return op("subtract", op("nextafter", x, away), x)


def _scaled(numerator: float, denominator: float, x: Node) -> Node:
    return op("multiply", x, x.dtype.type(numerator) / x.dtype.type(denominator))


def _clip(x: Node, low: Node, high: Node) -> Node:
    return _direct("minimum", _direct("maximum", x, low), high)


FORMULAS: dict[str, Formula] = {
    **{name: partial(_direct, name) for name in POINTWISE if name not in ("fma", "where")},
    **{name: partial(_compare, name) for name in COMPARISONS},
    **{name: partial(_logical, name) for name in ("logical_and", "logical_or", "logical_xor")},
    **{name: partial(_float_only, name) for name in ("floor", "ceil", "trunc")},
    **{name: partial(_classify, name) for name in ("isnan", "isinf", "isfinite")},
    **dict.fromkeys(("deg2rad", "radians"), partial(_scaled, math.pi, 180)),
    **dict.fromkeys(("rad2deg", "degrees"), partial(_scaled, 180, math.pi)),
    **dict.fromkeys(("positive", "conjugate"), copy),
    "absolute": lambda x: copy(x) if x.dtype == BOOL else op("absolute", x),
    "clip": _clip,
    "divmod": lambda a, b: (op("floor_divide", a, b), op("remainder", a, b)),
    "expit": lambda x: op("divide", 1, op("add", 1, op("exp", op("negative", x)))),
    "fabs": lambda x: op("absolute", x),
    "float_power": lambda a, b: op("power", a, b),
    "frexp": _frexp,
    "heaviside": _heaviside,
    "lcm": _lcm,
    "ldexp": lambda x, exponent: op("ldexp", x, cast(exponent, x.dtype)),
    "logical_not": lambda x: op("invert", cast(x, BOOL)),
    "modf": _modf,
    "reciprocal": _reciprocal,
    "spacing": _spacing,
    "square": lambda x: op("multiply", x, x),
}

SCIPY_UFUNCS = frozenset({"erf", "expit"})
