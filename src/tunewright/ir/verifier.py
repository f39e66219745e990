"""Checks that a definition is well formed: scopes, dtypes and axes. A failure is our own fault."""

from __future__ import annotations

from tunewright.ir.dtypes import DTYPES, INT64
from tunewright.ir.nodes import (
    AMBIENT,
    Array,
    Axis,
    Block,
    Definition,
    Loop,
    Store,
    Value,
    joined_axes,
    spans_of,
)
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.ir.printer import print_definition
from tunewright.support.errors import InternalError


class _Malformed(Exception):
    pass


def verify(definition: Definition) -> None:
    try:
        _Verifier(definition).block(definition.body, set(), parallel=False)
    except (_Malformed, TypeError) as fault:
        raise InternalError(f"malformed IR: {fault}\n{print_definition(definition)}") from None


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise _Malformed(fault)


def _same_type(first: Value, second: Value) -> bool:
    return first.dtype == second.dtype and set(first.axes) == set(second.axes)


class _Verifier:
    def __init__(self, definition: Definition) -> None:
        self._parameters = set(definition.parameters)
        self._tiled = {span.axis for span in spans_of(definition)}

    def block(self, block: Block, scope: set[Value | Axis], parallel: bool) -> None:
        for statement in block:
            for operand in statement.operands:
                self._use(operand, scope)
            match statement:
                case Value():
                    self._value(statement, scope)
                    _require(statement not in scope, f"{statement.op} is defined twice")
                    scope.add(statement)
                case Store(array, indices, value):
                    self._access(array, indices)
                    _require(value.dtype == array.dtype, f"{value.dtype} stored in {array.name}")
                    spread = set(value.axes) <= set(joined_axes(indices))
                    _require(spread, f"several values are stored in one element of {array.name}")
                case Loop():
                    self._loop(statement, scope, parallel)

    def _use(self, value: Value, scope: set[Value | Axis]) -> None:
        if value.op == "scalar":
            _require(value in self._parameters, f"{value.attribute} is no parameter")
        _require(value.op in AMBIENT or value in scope, f"{value.op} is used out of its scope")

    def _access(self, array: Array, indices: tuple[Value, ...]) -> None:
        _require(array in self._parameters, f"{array.name} is no parameter")
        _require(len(indices) == len(array.shape), f"{array.name} needs {len(array.shape)} indices")
        _require(all(index.dtype == INT64 for index in indices), "an index is not int64")

    def _value(self, value: Value, scope: set[Value | Axis]) -> None:
        op, dtypes = value.op, [operand.dtype for operand in value.operands]
        for axis in value.axes:
            self._use(axis.length, scope)
            _require(axis not in self._tiled or axis in scope, f"{axis.name} is outside its loop")
        given, kept = set(joined_axes(value.operands)), set(value.axes)
        if op in ("iota", "broadcast"):
            _require(given < kept, f"{op} adds no axis")
        else:
            fits = kept == given - set(value.over) and given >= set(value.over)
            _require(fits, f"{op} has the wrong axes")
        match op:
            case "iota":
                expected = INT64
            case "broadcast":
                expected = dtypes[0]
            case "cast":
                _require(value.dtype in DTYPES, f"{value.dtype} is no dtype of the IR")
                expected = value.dtype
            case "load":
                self._access(value.attribute, value.operands)
                expected = value.attribute.dtype
            case "reduce":
                _require(value.attribute in REDUCTIONS, f"{value.attribute} is no reduction")
                expected = REDUCTIONS[value.attribute].result_dtype(dtypes[0])
            case "dot":
                expected = POINTWISE["multiply"].result_dtype(dtypes)
            case _:
                _require(op in POINTWISE, f"{op} is no op")
                expected = POINTWISE[op].result_dtype(dtypes)
        _require(value.dtype == expected, f"{op} gives {expected}, not {value.dtype}")

    def _loop(self, loop: Loop, scope: set[Value | Axis], parallel: bool) -> None:
        _require(not (loop.parallel and parallel), "a parallel loop is inside another")
        _require(not (loop.parallel and bool(loop.carries)), "a parallel loop carries a value")
        inner = scope | {carry.current for carry in loop.carries}
        for span in loop.spans:
            ends = (span.begin, span.end)
            _require(all(v.dtype == INT64 and not v.axes for v in ends), "a bound is no scalar")
            inner |= {span.start, span.axis, span.axis.length}
        self.block(loop.body, inner, parallel or loop.parallel)
        for carry in loop.carries:
            self._use(carry.following, inner)
            others = (carry.current, carry.following, carry.final)
            _require(all(_same_type(carry.initial, v) for v in others), "a carry changes its type")
            scope.add(carry.final)
