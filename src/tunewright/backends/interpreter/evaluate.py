"""Executes a definition. A tile is an array with one dimension for each of its value's axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.ir.nodes import Array, Axis, Block, Definition, Loop, Store, Value
from tunewright.ir.ops import POINTWISE, REDUCTIONS

Tile = NDArray[Any]


def interpret(definition: Definition, arguments: Sequence[Any]) -> None:
    with np.errstate(all="ignore"):
        _Interpreter(definition, arguments).block(definition.body)


class _Interpreter:
    def __init__(self, definition: Definition, arguments: Sequence[Any]) -> None:
        self._given: dict[Array | Value, Tile] = {
            parameter: np.asarray(argument)
            for parameter, argument in zip(definition.parameters, arguments, strict=True)
        }

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Value():
                    self._given[statement] = np.asarray(self._compute(statement), statement.dtype)
                case Store(array, indices, value):
                    where = tuple(self._along(index, statement.axes) for index in indices)
                    self._given[array][where] = self._along(value, statement.axes)
                case Loop():
                    self._loop(statement)

    def _get(self, value: Value) -> Tile:
        if value.op == "constant":
            return np.asarray(value.attribute)
        if value.op == "extent":
            array, dimension = value.attribute
            return np.asarray(self._given[array].shape[dimension], value.dtype)
        return self._given[value]

    def _shape(self, axes: Sequence[Axis]) -> list[int]:
        return [int(self._get(axis.length)) for axis in axes]

    def _along(self, value: Value, axes: Sequence[Axis]) -> Tile:
        """The value laid along the axes, with a length of one along those that it lacks."""
        tile = self._get(value).transpose([value.axes.index(a) for a in axes if a in value.axes])
        return np.expand_dims(tile, [n for n, axis in enumerate(axes) if axis not in value.axes])

    def _compute(self, value: Value) -> Any:
        if value.op == "iota":
            return np.arange(*self._shape(value.axes))
        if value.op == "dot":
            return self._dot(value)
        operands = [self._along(operand, (*value.axes, *value.over)) for operand in value.operands]
        match value.op:
            case "load":
                return np.array(self._given[value.attribute][tuple(operands)])
            case "cast":
                return operands[0].astype(value.dtype)
            case "broadcast":
                return np.broadcast_to(operands[0], self._shape(value.axes))
            case "reduce":
                terms = math.prod(self._shape(value.over))
                return _reduce(value, operands[0].reshape(*self._shape(value.axes), terms))
        return POINTWISE[value.op].meaning(*operands)

    def _dot(self, value: Value) -> Any:
        numbers = {axis: n for n, axis in enumerate((*value.axes, *value.over))}
        arguments: list[Any] = []
        for operand in value.operands:
            arguments += [self._get(operand), [numbers[axis] for axis in operand.axes]]
        return np.einsum(*arguments, [numbers[axis] for axis in value.axes], optimize=True)

    def _loop(self, loop: Loop) -> None:
        carried = [self._along(carry.initial, carry.current.axes) for carry in loop.carries]
        ranges = [
            range(int(self._get(span.begin)), int(self._get(span.end)), span.size or 1)
            for span in loop.spans
        ]
        for starts in itertools.product(*ranges):
            for span, whole, start in zip(loop.spans, ranges, starts, strict=True):
                self._given[span.start] = np.asarray(start, np.int64)
                if span.axis.static is None:
                    length = min(whole.step, whole.stop - start)
                    self._given[span.axis.length] = np.asarray(length, np.int64)
            self._given.update(zip((c.current for c in loop.carries), carried, strict=True))
            self.block(loop.body)
            carried = [self._along(carry.following, carry.current.axes) for carry in loop.carries]
        self._given.update(zip((carry.final for carry in loop.carries), carried, strict=True))


def _reduce(value: Value, rows: Tile) -> Any:
    reduction = REDUCTIONS[value.attribute]
    if reduction.locates:
        return getattr(np, reduction.name)(rows, axis=-1)
    ufunc = getattr(np, reduction.combine)
    initial = np.asarray(reduction.identity(rows.dtype)).astype(rows.dtype)
    # NumPy sums pairwise only along contiguous memory.
    return ufunc.reduce(np.ascontiguousarray(rows), axis=-1, dtype=rows.dtype, initial=initial)
