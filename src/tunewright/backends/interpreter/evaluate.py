"""Executes a definition. A tile is an array with one dimension for each of its value's axes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.ir import messages
from tunewright.ir.analysis import is_affine
from tunewright.ir.nodes import Array, Axis, Block, Definition, Fail, Loop, Print, Store, Value
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.support.errors import DeviceError

Tile = NDArray[Any]

DEADLINE = ContextVar("deadline", default=math.inf)
"""When to give up, by `time.monotonic`. Tuning sets it, since a point takes microseconds here."""
JITTER: ContextVar[Callable[[Tile], Tile] | None] = ContextVar("jitter", default=None)
"""Moves each result that compiled code may round otherwise, to show how far that matters."""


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
                case Value() if is_affine(statement):
                    # Indices wait for their use, as a check may yet refuse their number.
                    self._given.pop(statement, None)
                case Value():
                    self._given[statement] = np.asarray(self._compute(statement), statement.dtype)
                    if (jitter := JITTER.get()) and _rounds_loosely(statement):
                        self._given[statement] = jitter(self._given[statement])
                case Store():
                    self._store(statement)
                case Fail(error, texts, operands):
                    raise messages.failure(error, texts, [int(self._get(v)) for v in operands])
                case Print(texts, operands, None):
                    messages.show(texts, [self._get(value)[()] for value in operands])
                case Print(texts, operands, tuple(names)):
                    tiles = (self._get(value)[()] for value in operands)
                    _pause("".join(texts), dict(zip(names, tiles, strict=True)))
                case Loop():
                    self._loop(statement)

    def _get(self, value: Value) -> Tile:
        if value.op == "constant":
            return np.asarray(value.attribute)
        if value.op == "extent":
            array, dimension = value.attribute
            return np.asarray(self._given[array].shape[dimension], value.dtype)
        if value not in self._given:
            self._given[value] = np.asarray(self._compute(value), value.dtype)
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
        if value.op == "rename":
            return self._get(value.operands[0])
        if value.op == "load":
            return self._load(value)
        operands = [self._along(operand, (*value.axes, *value.over)) for operand in value.operands]
        match value.op:
            case "scan":
                name, along = value.attribute
                ufunc = getattr(np, REDUCTIONS[name].combine)
                return ufunc.accumulate(operands[0], value.axes.index(along), value.dtype)
            case "cast":
                return operands[0].astype(value.dtype)
            case "broadcast":
                return np.broadcast_to(operands[0], self._shape(value.axes))
            case "reduce":
                terms = math.prod(self._shape(value.over))
                return _reduce(value, operands[0].reshape(*self._shape(value.axes), terms))
        return POINTWISE[value.op].meaning(*operands)

    def _active(self, values: Sequence[Value], access: Value | Store) -> tuple[Any, list[Tile]]:
        """Which steps of an access are not masked off, and the values at those steps."""
        shape = self._shape(access.axes)
        mask = np.broadcast_to(self._along(access.mask, access.axes), shape) if access.mask else ...
        return mask, [np.broadcast_to(self._along(v, access.axes), shape)[mask] for v in values]

    def _load(self, load: Value) -> Tile:
        mask, indices = self._active(load.indices, load)
        tile = np.zeros(self._shape(load.axes), load.dtype)
        tile[mask] = self._given[load.attribute][tuple(indices)]
        return tile

    def _store(self, store: Store) -> None:
        array, given = self._given[store.array], (store.value, store.expected or store.value)
        mask, (values, expected, *indices) = self._active([*given, *store.indices], store)
        if not store.atomic:
            if values.size:
                array[tuple(indices)] = values
            return
        if store.atomic == "call":
            raise DeviceError("the interpreter cannot call native code")
        found = np.zeros(values.shape, array.dtype)
        for step in np.ndindex(values.shape):
            element = tuple(index[step] for index in indices)
            found[step] = array[element]
            if store.atomic in POINTWISE:
                array[element] = POINTWISE[store.atomic].meaning(found[step], values[step])
            elif store.atomic in ("exchange", "store") or (
                store.atomic == "cas" and found[step].tobytes() == expected[step].tobytes()
            ):
                array[element] = values[step]
        if store.previous:
            self._given[store.previous] = np.zeros(self._shape(store.axes), array.dtype)
            self._given[store.previous][mask] = found

    def _dot(self, value: Value) -> Any:
        numbers = {axis: n for n, axis in enumerate((*value.axes, *value.over))}
        arguments: list[Any] = []
        for operand in value.operands:
            arguments += [self._get(operand), [numbers[axis] for axis in operand.axes]]
        return np.einsum(*arguments, [numbers[axis] for axis in value.axes], optimize=True)

    def _loop(self, loop: Loop) -> None:
        def carry(values: Sequence[Value]) -> None:
            pairs = list(zip(loop.carries, values, strict=True))
            self._given.update({c.current: self._along(v, c.current.axes) for c, v in pairs})

        carry([each.initial for each in loop.carries])
        for _ in self._iterations(loop):
            if time.monotonic() > DEADLINE.get():
                raise TimeoutError("the interpreter ran out of time")
            self.block(loop.body)
            carry([each.following for each in loop.carries])
        self._given.update({each.final: self._given[each.current] for each in loop.carries})

    def _iterations(self, loop: Loop) -> Iterator[None]:
        if loop.condition:
            while self._get(loop.condition):
                yield
                if loop.kind == "if":
                    break
            return
        ranges = [
            range(int(self._get(span.begin)), int(self._get(span.end)), span.size or 1)
            for span in loop.spans
        ]
        if loop.kind == "points":
            ranges = [range(whole.start, whole.stop) for whole in ranges]
        for starts in _product(ranges):
            for span, whole, start in zip(loop.spans, ranges, starts, strict=True):
                self._given[span.start] = np.asarray(start, np.int64)
                if span.axis.static is None:
                    length = min(whole.step, whole.stop - start)
                    self._given[span.axis.length] = np.asarray(length, np.int64)
            yield


def _rounds_loosely(value: Value) -> bool:
    if value.op in POINTWISE:
        return value.op == "fma" or POINTWISE[value.op].is_elementary
    if value.op == "scan":
        return value.attribute[0] in ("add", "multiply")
    return value.op == "dot" or (value.op == "reduce" and value.attribute in ("add", "multiply"))


def _product(ranges: Sequence[range]) -> Iterator[tuple[int, ...]]:
    """Unlike `itertools.product`, it does not list the ranges first."""
    if not ranges:
        yield ()
        return
    for first in ranges[0]:
        yield from ((first, *rest) for rest in _product(ranges[1:]))


def _pause(place: str, variables: dict[str, Any]) -> None:
    """Enters the debugger in a frame whose variables are the kernel's."""
    print(place)
    exec(compile("breakpoint()\npass", "<kernel>", "exec"), {"np": np}, variables)


def _reduce(value: Value, rows: Tile) -> Any:
    reduction = REDUCTIONS[value.attribute]
    if reduction.locates:
        return getattr(np, reduction.name)(rows, axis=-1)
    ufunc = getattr(np, reduction.combine)
    initial = np.asarray(reduction.identity(rows.dtype)).astype(rows.dtype)
    # NumPy sums pairwise only along contiguous memory.
    return ufunc.reduce(np.ascontiguousarray(rows), axis=-1, dtype=rows.dtype, initial=initial)
