"""Real nodes with Python's operators, and complex nodes as pairs of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tunewright.graph.nodes import VIEWS, Node
from tunewright.graph.tracing import emit
from tunewright.ir.dtypes import COMPLEX64, COMPLEX128, FLOAT32, part_dtype

_NIL_DEPTH = 8


def _operator(name: str, *, reflected: bool = False) -> Callable[[Real, Real | float], Real]:
    return lambda a, b: op(name, b, a) if reflected else op(name, a, b)


class Real:
    """A node of floats or of bools."""

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__, __ge__ = _operator("less"), _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    equals = _operator("equal")

    def __neg__(self) -> Real:
        return op("negative", self)

    def __abs__(self) -> Real:
        return op("absolute", self)

    def __invert__(self) -> Real:
        return op("invert", self)

    def like(self, number: float) -> Real:
        return Real(emit.constant(number, self.node.dtype))

    @property
    def is_single(self) -> bool:
        return self.node.dtype == FLOAT32

    @property
    def known(self) -> float | None:
        """The one number in every element, if it is a constant."""
        return _known(self.node)

    @property
    def is_nil(self) -> bool:
        """Whether each element is sure to be a zero or NaN, as the real part of `1j * x` is."""
        return _is_nil(self.node, _NIL_DEPTH)


class Complex(NamedTuple):
    re: Real
    im: Real


def op(name: str, *operands: Real | float) -> Real:
    return Real(emit.pointwise(name, *(o.node if isinstance(o, Real) else o for o in operands)))


def where(test: Real, chosen: Real | float, otherwise: Real | float) -> Real:
    return op("where", test, chosen, otherwise)


def select(test: Real, chosen: Complex, otherwise: Complex) -> Complex:
    return Complex(where(test, chosen.re, otherwise.re), where(test, chosen.im, otherwise.im))


def split(z: Node) -> Complex:
    views, dtype = [], part_dtype(z.dtype)
    base = z
    while base.op in VIEWS:
        views.append(base)
        base = base.operands[0]
    if base.op == "complex":
        parts = list(base.operands)
    elif base.op == "constant":
        parts = [emit.constant(part, dtype) for part in (base.attribute.real, base.attribute.imag)]
    else:
        parts = [emit.node(name, [base], base.shape, dtype) for name in ("real", "imag")]
    for view in reversed(views):
        parts = [emit.node(view.op, [part], view.shape, dtype, view.attribute) for part in parts]
    return Complex(*map(Real, parts))


def join(z: Complex, *operands: Node) -> Node:
    """The result takes the shape of the parts and the operands, broadcast together."""
    parts = z.re.node, z.im.node
    shape = np.broadcast_shapes(*(each.shape for each in (*parts, *operands)))
    dtype = COMPLEX64 if z.re.is_single else COMPLEX128
    return emit.node("complex", [emit.broadcast(part, shape) for part in parts], shape, dtype)


def compact(x: Real) -> Real:
    """A scalar in place of its broadcast, which would cost work and sway the result's layout."""
    base = beneath_views(x.node)
    return x if base.shape else Real(base)


def beneath_views(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.operands[0]
    return node


def _known(node: Node) -> float | None:
    node = beneath_views(node)
    return float(node.attribute) if node.op == "constant" else None


def _is_nil(node: Node, depth: int) -> bool:
    while node.op in VIEWS or node.op in ("negative", "copysign", "cast", "divide"):
        if node.op == "cast" and node.operands[0].dtype.kind != "f":
            return False
        node = node.operands[0]
    if node.op not in ("multiply", "add", "subtract", "where") or not depth:
        return _known(node) == 0
    terms = (_is_nil(operand, depth - 1) for operand in node.operands[-2:])
    return any(terms) if node.op == "multiply" else all(terms)
