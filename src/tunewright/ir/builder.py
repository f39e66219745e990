"""Builds kernel IR. It folds constants, shares equal values and hoists invariant scalars."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tunewright.ir.analysis import ancestors
from tunewright.ir.dtypes import INT64, DType
from tunewright.ir.folding import fold
from tunewright.ir.nodes import (
    Array,
    Axis,
    Block,
    Carry,
    Definition,
    Fail,
    Loop,
    LoopKind,
    Print,
    Span,
    Store,
    Value,
    joined_axes,
)
from tunewright.ir.ops import POINTWISE, REDUCTIONS


class _Scope:
    def __init__(self, block: Block, repeats: bool = False) -> None:
        self.block = block
        self.repeats = repeats
        self.shared: dict[Hashable, Value] = {}


class Builder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.parameters: list[Array | Value] = []
        self._scopes = [_Scope([])]
        self._depths: dict[Value, int] = {}
        self._constants: dict[Hashable, Value] = {}
        # Two loads are the same value only if nothing can have been stored between them.
        self._memory_epoch = 0
        self._load_epochs: dict[Value, int] = {}

    def finish(self) -> Definition:
        return Definition(self.name, tuple(self.parameters), self._scopes[0].block)

    # Parameters

    def array(
        self,
        name: str,
        dtype: DType,
        strides: Sequence[int | None],
        hint: int,
        shape: Sequence[Value | None] | None = None,
    ) -> Array:
        """An array parameter. Extents that are not given are read from it at run time."""
        array = Array(name, dtype, tuple(strides), hint)
        array.shape = tuple(
            extent or Value("extent", (), INT64, attribute=(array, dimension))
            for dimension, extent in enumerate(shape or [None] * len(strides))
        )
        self.parameters.append(array)
        return array

    def scalar(self, name: str, dtype: DType) -> Value:
        value = Value("scalar", (), dtype, attribute=name)
        self.parameters.append(value)
        return value

    # Values

    def constant(self, number: Any, dtype: DType = INT64) -> Value:
        with np.errstate(all="ignore"):
            scalar = np.asarray(number).astype(dtype)[()]
        value = Value("constant", (), dtype, attribute=scalar)
        return self._constants.setdefault((dtype, scalar.tobytes()), value)

    def iota(self, axis: Axis) -> Value:
        return self.add(Value("iota", (), INT64, (axis,)))

    def pointwise(self, op: str, *operands: Value | int) -> Value:
        """Python integers take the dtype of the last operand that is a value."""
        dtype = [operand.dtype for operand in operands if isinstance(operand, Value)][-1]
        values = tuple(o if isinstance(o, Value) else self.constant(o, dtype) for o in operands)
        result = POINTWISE[op].result_dtype([value.dtype for value in values])
        return self.add(Value(op, values, result, joined_axes(values)))

    def cast(self, value: Value, dtype: DType) -> Value:
        return self.add(Value("cast", (value,), dtype, value.axes))

    def broadcast(self, value: Value, axes: Sequence[Axis]) -> Value:
        joined = tuple(dict.fromkeys((*value.axes, *axes)))
        return self.add(Value("broadcast", (value,), value.dtype, joined))

    def load(
        self, array: Array, indices: Sequence[Value], site: str = "", mask: Value | None = None
    ) -> Value:
        operands = (*indices, mask) if mask else tuple(indices)
        return self.add(
            Value("load", operands, array.dtype, joined_axes(operands), array, site=site)
        )

    def rename(self, value: Value, names: Mapping[Axis, Axis]) -> Value:
        """The same elements along other axes, whose lengths the caller knows to be equal."""
        done: dict[Value, Value] = {}
        for part in ancestors([value], lambda part: self._can_rebuild(part, names)):
            axes = tuple(names.get(axis, axis) for axis in part.axes)
            if axes == part.axes:
                done[part] = part
            elif self._can_rebuild(part, names):
                done[part] = self.add(
                    replace(part, operands=tuple(map(done.__getitem__, part.operands)), axes=axes)
                )
            else:
                done[part] = self.add(Value("rename", (part,), part.dtype, axes))
        return done[value]

    def _can_rebuild(self, value: Value, names: Mapping[Axis, Axis]) -> bool:
        """Computing it afresh along the new axes spares a trip through scratch memory."""
        renamed = any(axis in names for axis in value.axes)
        clashes = any(axis in names or axis in names.values() for axis in value.over)
        stale = value.op == "load" and self._load_epochs[value] != self._memory_epoch
        return renamed and not (clashes or stale or value.op in ("bound", "scan", "rename"))

    def scan(self, name: str, value: Value, along: Axis) -> Value:
        value = self.broadcast(value, [along])
        return self.add(Value("scan", (value,), value.dtype, value.axes, (name, along)))

    def reduce(self, name: str, value: Value, over: Sequence[Axis]) -> Value:
        if not over and not REDUCTIONS[name].locates:
            return value
        value = self.broadcast(value, over)
        kept = tuple(axis for axis in value.axes if axis not in over)
        dtype = REDUCTIONS[name].result_dtype(value.dtype)
        return self.add(Value("reduce", (value,), dtype, kept, name, tuple(over)))

    def dot(self, left: Value, right: Value, over: Sequence[Axis]) -> Value:
        operands = (self.broadcast(left, over), self.broadcast(right, over))
        kept = tuple(axis for axis in joined_axes(operands) if axis not in over)
        dtype = POINTWISE["multiply"].result_dtype([left.dtype, right.dtype])
        return self.add(Value("dot", operands, dtype, kept, None, tuple(over)))

    def add(self, value: Value) -> Value:
        """Put a value in its block, unless a simpler or an equal one can stand for it."""
        simpler = fold(value, self.constant)
        if simpler is not None:
            return simpler
        epoch = self._memory_epoch if value.op == "load" else None
        key = (value.op, value.operands, value.dtype, value.axes, value.attribute, value.over)
        for scope in self._scopes:
            if (key, epoch) in scope.shared:
                return scope.shared[key, epoch]
        depth = len(self._scopes) - 1
        if not value.axes and (value.op in POINTWISE or value.op == "cast"):
            ready = max(self._depths.get(operand, 0) for operand in value.operands)
            # Leaving a branch alone would only add work to the path that skips it.
            depth = next((n for n in range(ready, depth) if self._scopes[n + 1].repeats), depth)
        self._scopes[depth].block.append(value)
        self._scopes[depth].shared[key, epoch] = value
        self._depths[value] = depth
        if epoch is not None:
            self._load_epochs[value] = epoch
        return value

    # Statements

    def store(
        self,
        array: Array,
        indices: Sequence[Value],
        value: Value,
        site: str = "",
        mask: Value | None = None,
    ) -> None:
        self.effect(Store(array, tuple(indices), value, site, mask))

    def atomic(self, store: Store) -> Value:
        """Adds a store that has `atomic` set, and gives what the elements held before."""
        store.previous = self._bound(store.array.dtype, store.axes, 0)
        self.effect(store)
        return store.previous

    def effect(self, statement: Store | Fail | Print) -> None:
        self._scopes[-1].block.append(statement)
        self._memory_epoch += isinstance(statement, Store)

    def forget_loads(self) -> None:
        """Later loads read memory afresh, and are not shared with earlier ones."""
        self._memory_epoch += 1

    def require(self, condition: Value, otherwise: Fail) -> None:
        """The failure's operands must exist already."""
        if not condition.known:
            with self.loop(kind="if", condition=self.pointwise("invert", condition)):
                self.effect(otherwise)

    def span(
        self,
        name: str,
        begin: Value,
        end: Value,
        hint: int,
        size: int | None = None,
        *,
        exact: bool = False,
    ) -> Span:
        """A dimension for the loop that is opened next. `exact` promises that no tile is ragged."""
        start, length = self._bound(INT64, (), 1), self._bound(INT64, (), 1)
        whole = self.pointwise("subtract", end, begin).known
        if exact or size == 1 or (size and whole and whole % size == 0):
            length = self.constant(size)
        elif size and whole and 0 < whole < size:
            length = self.constant(whole)
        limit = length.known or size
        axis = Axis(name, length, min(hint, limit or hint), limit)
        return Span(begin, end, hint, size, start, axis, tuned=size is None)

    def carry(self, initial: Value, *, in_order: bool = False) -> Carry:
        """A variable for the loop that is opened next. The body sets its `following`."""
        current = self._bound(initial.dtype, initial.axes, 1)
        final = self._bound(initial.dtype, initial.axes, 0)
        return Carry(initial, current, current, final, in_order)

    def coordinates(self, span: Span) -> Value:
        """The positions that the present tile covers."""
        return self.pointwise("add", span.start, self.iota(span.axis))

    @contextmanager
    def loop(
        self,
        spans: Sequence[Span] = (),
        carries: Sequence[Carry] = (),
        *,
        kind: LoopKind = "tiles",
        condition: Value | None = None,
    ) -> Iterator[Loop]:
        """If the body raises, the loop is left out."""
        loop = Loop(tuple(spans), kind, tuple(carries), condition=condition)
        self._memory_epoch += kind != "if"
        self._scopes.append(_Scope(loop.body, repeats=kind != "if"))
        try:
            yield loop
        finally:
            self._scopes.pop()
        self._scopes[-1].block.append(loop)

    def _bound(self, dtype: DType, axes: tuple[Axis, ...], deeper: int) -> Value:
        value = Value("bound", (), dtype, axes)
        self._depths[value] = len(self._scopes) - 1 + deeper
        return value
