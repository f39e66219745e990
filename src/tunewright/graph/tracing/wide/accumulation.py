"""Reductions, scans, matrix products and combining scatters of halves and complex numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunewright.graph.nodes import Node, Shape
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.wide.arithmetic import multiply
from tunewright.graph.tracing.wide.parts import Complex, Real, join, split
from tunewright.ir.dtypes import FLOAT32, DType, is_half


def accumulate(
    op: str, operands: Sequence[Node], shape: Shape, dtype: DType, attribute: Any
) -> Node:
    """Stands for the node of these fields."""
    if is_half(operands[0].dtype):
        singles = [_widened(each) if is_half(each.dtype) else each for each in operands]
        total = emit.node(op, singles, shape, FLOAT32 if is_half(dtype) else dtype, attribute)
        return emit.cast(total, dtype)
    if op == "matmul":
        return join(_matmul(split(operands[0]), split(operands[1]), shape))
    name = attribute if op == "scatter" else attribute[0]
    if op == "reduce" and name == "multiply":
        return emit.reshape(join(_product(operands[0], attribute[1])), shape)
    if name not in ("add", "subtract"):
        refuse(f"combining complex numbers by {name} is not compiled")
    numbers = [split(each) for each in operands if each.dtype.kind == "c"]
    indices = operands[len(numbers) :]
    re, im = ([part.node for part in parts] for parts in zip(*numbers, strict=True))
    totals = (emit.node(op, [*p, *indices], shape, p[0].dtype, attribute) for p in (re, im))
    return join(Complex(*map(Real, totals)))


def _widened(half: Node) -> Node:
    """Always a cast of the half itself, by which a GPU knows a product for its tensor cores."""
    return emit.node("cast", [half], half.shape, FLOAT32)


def _matmul(a: Complex, b: Complex, shape: Shape) -> Complex:
    def product(left: Real, right: Real) -> Real:
        dtype = left.node.dtype
        if left.known != 0 and right.known != 0:
            return Real(emit.node("matmul", [left.node, right.node], shape, dtype))
        # Zeros leave only the other side's infinities and NaNs, which one sum over it finds.
        other, inner = (right, len(shape) - 2) if left.known == 0 else (left, len(shape) - 1)
        kept = (*shape[:inner], 1, *shape[inner + 1 :])
        dropped = kept[:inner] + kept[inner + 1 :]
        total = emit.node("reduce", [(other * 0).node], dropped, dtype, ("add", (inner,)))
        return Real(emit.broadcast(emit.reshape(total, kept), shape))

    re = product(a.re, b.re) - product(a.im, b.im)
    return Complex(re, product(a.re, b.im) + product(a.im, b.re))


def _product(factors: Node, axes: tuple[int, ...]) -> Complex:
    """Multiplies the two halves of each axis, until one element is left."""
    z = split(factors)
    for axis in axes:
        odd_ones = []
        while (length := z.re.node.shape[axis]) > 1:
            half = length // 2
            odd_ones += [_cut(z, axis, length - 1, 1)] if length % 2 else []
            z = multiply(_cut(z, axis, 0, half), _cut(z, axis, half, half))
        for odd_one in odd_ones:
            z = multiply(z, odd_one)
    return z


def _cut(z: Complex, axis: int, start: int, length: int) -> Complex:
    whole, dtype = z.re.node.shape, z.re.node.dtype
    shape = (*whole[:axis], length, *whole[axis + 1 :])
    window = tuple((start if each == axis else 0, 1) for each in range(len(whole)))
    return Complex(*(Real(emit.node("slice", [part.node], shape, dtype, window)) for part in z))
