"""Counts the arithmetic and the memory traffic of one launch, from its IR and its real extents."""

from __future__ import annotations

import math
from collections import Counter
from numbers import Real
from typing import NamedTuple

import numpy as np

from tunewright.ir.dtypes import FLOAT64
from tunewright.ir.nodes import Array, Block, Loop, Store, Value
from tunewright.ir.ops import POINTWISE
from tunewright.runtime.program import KernelCall, View

_ARITHMETIC = {"dot": 2, "fma": 2, "reduce": 1, "scan": 1}


class Work(NamedTuple):
    operations: float
    traffic: float
    """Bytes, if no element moves twice in one direction."""
    is_double: bool
    """Whether most of the operations are on float64."""


class _DependsOnData(Exception):
    pass


def work_of(call: KernelCall) -> Work | None:
    """None if the values in its arrays decide how much it does."""
    count = _Count(call)
    try:
        count.block(call.kernel.definition.body, 1.0)
    except _DependsOnData:
        return None
    traffic = sum(
        min(accesses * array.dtype.itemsize, count.views[array].distinct_bytes)
        for (array, _), accesses in count.accesses.items()
    )
    total = count.single + count.double
    return Work(total, traffic, count.double > count.single)


class _Count:
    """A loop is its middle turn times its turns, which is exact while bounds are linear."""

    def __init__(self, call: KernelCall) -> None:
        pairs = list(zip(call.kernel.definition.parameters, call.arguments, strict=True))
        self.views = {p: a for p, a in pairs if isinstance(p, Array) and isinstance(a, View)}
        self.accesses: Counter[tuple[Array, str]] = Counter()
        self.single = self.double = 0.0
        self._known: dict[Value, float] = {
            p: float(a) for p, a in pairs if isinstance(p, Value) and isinstance(a, Real)
        }
        self._loaded: set[Value] = set()
        """Integer arithmetic counts only on these, since the rest is addressing."""

    def block(self, block: Block, times: float) -> None:
        for statement in block:
            if isinstance(statement, Loop):
                self._loop(statement, times)
            elif isinstance(statement, Store):
                elements = math.prod(self._number(axis.length) for axis in statement.axes)
                self.accesses[statement.array, "store"] += math.ceil(times * elements)
            elif isinstance(statement, Value):
                self._value(statement, times)

    def _loop(self, loop: Loop, times: float) -> None:
        if loop.kind == "while":
            raise _DependsOnData
        if loop.kind == "if":
            before = self.single + self.double
            self.block(loop.body, times)
            if self.single + self.double > before:
                raise _DependsOnData
            return
        for span in loop.spans:
            begin = self._number(span.begin)
            extent = max(self._number(span.end) - begin, 0)
            tile = 1 if loop.kind == "points" else min(span.size or extent, extent)
            if span.axis.static is None:
                self._known[span.axis.length] = tile
            self._known[span.start] = begin + (extent - tile) / 2
            times *= extent / tile if tile else 0
        self.block(loop.body, times)

    def _value(self, value: Value, times: float) -> None:
        is_data = value.op == "load" or not self._loaded.isdisjoint(value.operands)
        if not is_data and value.dtype.kind != "f":
            return
        self._loaded.add(value)
        times *= math.prod(self._number(axis.length) for axis in (*value.axes, *value.over))
        if value.op == "load":
            self.accesses[value.attribute, "load"] += math.ceil(times)
        elif any(operand.dtype == FLOAT64 for operand in value.operands):
            self.double += times * _operations(value.op)
        else:
            self.single += times * _operations(value.op)

    def _number(self, value: Value) -> float:
        if value in self._known:
            return self._known[value]
        if value.op == "constant":
            return float(value.known)
        if value.op == "extent":
            array, dimension = value.attribute
            return float(self.views[array].shape[dimension])
        if value.axes or not (value.op == "cast" or value.op in POINTWISE):
            raise _DependsOnData
        operands = [self._number(operand) for operand in value.operands]
        try:
            with np.errstate(all="raise"):
                found = (
                    operands[0] if value.op == "cast" else POINTWISE[value.op].meaning(*operands)
                )
        except (TypeError, FloatingPointError):
            raise _DependsOnData from None
        return self._known.setdefault(value, float(found))


def _operations(op: str) -> float:
    if op in _ARITHMETIC or op not in POINTWISE:
        return _ARITHMETIC.get(op, 0)
    return POINTWISE[op].cost if POINTWISE[op].is_elementary else 1
