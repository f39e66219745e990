"""Reductions, scans and dots."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tunewright.backends.triton.emit.dimensions import permuted
from tunewright.backends.triton.emit.frame import Frame
from tunewright.backends.triton.schedule.blocks import block_size
from tunewright.backends.triton.schedule.locating import locates
from tunewright.backends.triton.schedule.products import Product, matrix_product
from tunewright.ir.analysis import reduction_name
from tunewright.ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from tunewright.ir.nodes import Axis, Value
from tunewright.ir.ops import REDUCTIONS


def product_of(frame: Frame, value: Value) -> Product | None:
    return matrix_product(value, block_size, frame.plan.target)


def emit_reduction(frame: Frame, value: Value) -> None:
    if product := product_of(frame, value):
        text = multiply_matrices(frame, value, product)
    elif locates(value):
        text = _locate(frame, value)
    else:
        text = reduce_terms(frame, value, value.over)
    frame.texts[value] = frame.writer.define(_hint(value), text)


def emit_scan(frame: Frame, value: Value) -> None:
    """Padding comes after every element, so it changes none of their results."""
    (name, along), text = value.attribute, frame.text(value.operands[0])
    dimensions = frame.dimensions.of(value.axes)
    if along in dimensions:
        text = frame.scalars.scan(name, value.dtype, text, dimensions.index(along))
    frame.texts[value] = frame.writer.define("scan", text)


def _hint(value: Value) -> str:
    return "dot" if value.op == "dot" else "total" if value.attribute == "add" else value.attribute


def _is_zero_padded(value: Value) -> bool:
    return value.op == "load" or (value.op == "cast" and _is_zero_padded(value.operands[0]))


def is_padded_with_identity(value: Value) -> bool:
    return reduction_name(value) == "add" and all(map(_is_zero_padded, value.operands))


def _terms(frame: Frame, value: Value, over: Sequence[Axis]) -> str:
    """With the identity in the padding along the axes."""
    axes, dtype = (*value.axes, *value.over), value.operands[0].dtype
    text, *factors = (frame.along(operand, axes) for operand in value.operands)
    if factors:
        text = frame.scalars.pointwise("multiply", dtype, [text, *factors])
    if is_padded_with_identity(value):
        return text
    identity = frame.full((), REDUCTIONS[reduction_name(value)].identity(dtype), dtype)
    return frame.padded(text, axes, over, identity)


def reduce_terms(frame: Frame, value: Value, over: Sequence[Axis]) -> str:
    """Over some of the reduction's axes."""
    axes, name = (*value.axes, *value.over), reduction_name(value)
    return reduce_block(frame, name, value.dtype, _terms(frame, value, over), axes, over)


def reduce_block(
    frame: Frame, name: str, dtype: DType, text: str, axes: Sequence[Axis], over: Sequence[Axis]
) -> str:
    for dimension, axis in reversed(list(enumerate(frame.dimensions.of(axes)))):
        if axis in over:
            text = frame.scalars.reduce(name, dtype, text, dimension)
    return text


def _locate(frame: Frame, value: Value) -> str:
    (axis,), axes = value.over, value.operands[0].axes
    if axis.static == 1:
        return frame.full(value.axes, 0, INT64)
    positions = frame.dimensions.lined_up(frame.steps(axis), [axis], axes)
    terms, dimension = _terms(frame, value, value.over), frame.dimensions.of(axes).index(axis)
    return f"{frame.scalars.locate(value.attribute, terms, positions, dimension)}[1].to(tl.int64)"


def multiply_matrices(frame: Frame, dot: Value, product: Product, onto: str | None = None) -> str:
    """`onto` has the result's shape, and is added."""
    in_order, wanted = frame.dimensions.of, frame.dimensions.of(dot.axes)
    if wanted[-1] in product.rows:
        product = product.transposed()
    batch, rows, inner, columns = (in_order(axes) for axes in (product.batch, *product.sides))

    def as_matrix(text: str, axes: Sequence[Axis], *sides: list[Axis]) -> str:
        groups = [group for group in (batch, *sides) if group]
        text = permuted(text, in_order(axes), [axis for group in groups for axis in group])
        if all(len(group) == 1 for group in groups):
            return text
        return f"tl.reshape({text}, {[math.prod(map(block_size, group)) for group in groups]})"

    def factor(value: Value, *sides: list[Axis]) -> str:
        # Both need zeros, as a NaN in one's padding would survive a zero in the other's.
        text = frame.text(value)
        if not _is_zero_padded(value):
            text = frame.padded(text, value.axes, inner, "0.0")
        return as_matrix(text, value.axes, *sides)

    arguments = [factor(product.left, rows, inner), factor(product.right, inner, columns)]
    arguments += [as_matrix(onto, dot.axes, rows, columns)] if onto else []
    if dot.dtype == FLOAT64:
        arguments.append('input_precision="ieee", out_dtype=tl.float64')
    elif product.left.dtype == FLOAT32:
        arguments.append(f'input_precision="{"tf32" if frame.plan.uses_tf32 else "ieee"}"')
    text, present = f"tl.dot({', '.join(arguments)})", [*batch, *rows, *columns]
    if any(len(group) > 1 for group in (batch, rows, columns)):
        text = f"tl.reshape({text}, {[block_size(axis) for axis in present]})"
    return permuted(text, present, wanted)
