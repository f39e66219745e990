"""Ufuncs and casts of halves and complex numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.wide import arithmetic, elementary
from tunewright.graph.tracing.wide.parts import (
    Complex,
    Real,
    beneath_views,
    compact,
    join,
    op,
    select,
    split,
)
from tunewright.ir.dtypes import BOOL, FLOAT32, DType, is_half, part_dtype

Formula = Callable[..., Node | tuple[Node, ...]]

_COMPLEX: dict[str, Callable[..., Complex | Real]] = {
    "add": arithmetic.add,
    "subtract": arithmetic.subtract,
    "multiply": arithmetic.multiply,
    "divide": arithmetic.divide,
    "reciprocal": arithmetic.reciprocal,
    "absolute": arithmetic.absolute,
    "square": lambda z: arithmetic.multiply(z, z),
    "positive": lambda z: z,
    "negative": lambda z: Complex(-z.re, -z.im),
    "conjugate": lambda z: Complex(z.re, -z.im),
    "rint": lambda z: Complex(op("rint", z.re), op("rint", z.im)),
    "where": select,
    "equal": arithmetic.equal,
    "not_equal": lambda a, b: ~arithmetic.equal(a, b),
    "less": partial(arithmetic.ordered, "less", "less"),
    "less_equal": partial(arithmetic.ordered, "less", "less_equal"),
    "greater": partial(arithmetic.ordered, "greater", "greater"),
    "greater_equal": partial(arithmetic.ordered, "greater", "greater_equal"),
    "isnan": arithmetic.is_nan,
    "isinf": lambda z: op("isinf", z.re) | op("isinf", z.im),
    "isfinite": lambda z: op("isfinite", z.re) & op("isfinite", z.im),
    "exp": elementary.exp,
    "exp2": elementary.exp2,
    "expm1": elementary.expm1,
    "log": elementary.log,
    "log2": partial(elementary.log, factor=math.log2(math.e)),
    "log10": partial(elementary.log, factor=math.log10(math.e)),
    "log1p": elementary.log1p,
    "sqrt": elementary.sqrt,
    "power": elementary.power,
    "float_power": elementary.power,
    "cosh": elementary.cosh,
    "sinh": elementary.sinh,
    "tanh": elementary.tanh,
    "cos": elementary.cos,
    "sin": partial(elementary.circular, elementary.sinh),
    "tan": partial(elementary.circular, elementary.tanh),
}
_OF_LAST_PLACE = ("nextafter", "spacing")
_CHOOSING = frozenset({"negative", "absolute", "maximum", "minimum", "copysign", "where"})
"""Ops whose result is one of their operands, but for its sign."""


def apply(name: str, formula: Formula, operands: Sequence[Node]) -> Node | tuple[Node, ...]:
    """`formula` is the ufunc's for the IR's own dtypes."""
    if name.startswith("logical_"):
        return formula(*operands)
    dtype = next(each.dtype for each in operands if each.dtype.kind == "c" or is_half(each.dtype))
    if name in _OF_LAST_PLACE or (dtype.kind == "c" and name not in _COMPLEX):
        refuse(f"np.{name} is not compiled for {dtype}")
    if dtype.kind == "c":
        value = _COMPLEX[name](*map(_taken_apart, operands))
        if isinstance(value, Complex):
            return join(value, *operands)
        return emit.broadcast(value.node, np.broadcast_shapes(*(each.shape for each in operands)))

    def rounded(node: Node) -> Node:
        return emit.cast(node, dtype) if node.dtype == FLOAT32 else node

    wide = formula(*(emit.cast(o, FLOAT32) if is_half(o.dtype) else o for o in operands))
    return tuple(map(rounded, wide)) if isinstance(wide, tuple) else rounded(wide)


def _taken_apart(x: Node) -> Complex | Real:
    return Complex(*map(compact, split(x))) if x.dtype.kind == "c" else Real(x)


def convert(x: Node, dtype: DType) -> Node:
    """A cast from or to a half or a complex dtype."""
    if x.dtype.kind == "c":
        z = split(x)
        if dtype == BOOL:
            return (~arithmetic.is_zero(z)).node
        if dtype.kind != "c":
            # Left to NumPy, which warns that the imaginary part is lost.
            refuse(f"a cast from {x.dtype} to {dtype} is not compiled")
        return join(Complex(*(Real(_cast(compact(p).node, part_dtype(dtype))) for p in z)), x)
    if dtype.kind == "c":
        real = Real(_cast(x, part_dtype(dtype)))
        return join(Complex(real, real.like(0)))
    if dtype == FLOAT32 and x.op == "cast" and _fits(x.operands[0], x.dtype):
        return x.operands[0]
    if dtype == FLOAT32 and (constant := _as_constant(x, dtype)):
        return constant
    return emit.node("cast", [x], x.shape, dtype)


def _cast(x: Node, dtype: DType) -> Node:
    """Constants stay constants, since the formulas look for them."""
    is_safe = x.dtype.itemsize <= dtype.itemsize or Real(x).known == 0
    return (_as_constant(x, dtype) if is_safe else None) or emit.cast(x, dtype)


def _as_constant(x: Node, dtype: DType) -> Node | None:
    base = beneath_views(x)
    return emit.full(x.shape, base.attribute, dtype) if base.op == "constant" else None


def _fits(single: Node, half: DType) -> bool:
    """Whether it is a choice among halves, so that rounding it would change nothing."""

    def is_exact(node: Node) -> bool:
        widened = node.op == "cast" and node.operands[0].dtype == half
        return node.dtype == BOOL or widened or Real(node).known == 0

    return (
        single.dtype == FLOAT32 and single.op in _CHOOSING and all(map(is_exact, single.operands))
    )
