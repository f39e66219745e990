"""Checks that a definition is well formed: scopes, dtypes and axes. A failure is our own fault."""

from __future__ import annotations

from typing import get_args

from tunewright.ir.dtypes import BOOL, DTYPES, INT64, is_half
from tunewright.ir.nodes import (
    AMBIENT,
    ATOMICS,
    Array,
    Axis,
    Block,
    Definition,
    Fail,
    Loop,
    Ordering,
    Print,
    Store,
    Value,
    joined_axes,
    spans_of,
)
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.ir.printer import print_definition
from tunewright.support.errors import InternalError

_ORDERINGS = {
    None: ("relaxed",),
    "call": ("relaxed",),
    "load": ("relaxed", "acquire"),
    "store": ("relaxed", "release"),
}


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
                case Store():
                    self._store(statement, scope)
                case Fail(_, texts, operands) | Print(texts, operands):
                    _require(len(texts) == len(operands) + 1, "texts and values do not alternate")
                case Loop():
                    self._loop(statement, scope, parallel)

    def _store(self, store: Store, scope: set[Value | Axis]) -> None:
        array = store.array
        self._access(array, store.indices, store.mask)
        for value in filter(None, (store.value, store.expected)):
            _require(value.dtype == array.dtype, f"{value.dtype} stored in {array.name}")
        spread = bool(store.atomic) or set(store.axes) <= set(joined_axes(store.indices))
        _require(spread, f"several values are stored in one element of {array.name}")
        _require(store.atomic in (None, *ATOMICS), f"{store.atomic} is no atomic")
        _require(not (store.atomic and is_half(array.dtype)), "an atomic works on a half type")
        orderings = _ORDERINGS.get(store.atomic, get_args(Ordering))
        _require(store.ordering in orderings, f"{store.atomic} cannot be {store.ordering}")
        _require(store.atomic != "call" or array.dtype == INT64, "a function's address is no int64")
        scope.update(filter(None, [store.previous]))

    def _use(self, value: Value, scope: set[Value | Axis]) -> None:
        if value.op == "scalar":
            _require(value in self._parameters, f"{value.attribute} is no parameter")
        _require(value.op in AMBIENT or value in scope, f"{value.op} is used out of its scope")

    def _access(self, array: Array, indices: tuple[Value, ...], mask: Value | None) -> None:
        _require(mask is None or mask.dtype == BOOL, "a mask is not bool")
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
        elif op == "rename":
            _require(len(given) == len(kept), "rename merges axes")
        else:
            fits = kept == given - set(value.over) and given >= set(value.over)
            _require(fits, f"{op} has the wrong axes")
        moves = op in ("cast", "broadcast", "rename")
        _require(moves or not any(map(is_half, dtypes)), f"{op} computes in a half type")
        match op:
            case "iota":
                expected = INT64
            case "broadcast" | "rename":
                expected = dtypes[0]
            case "cast":
                known = value.dtype in DTYPES or is_half(value.dtype)
                _require(known, f"{value.dtype} is no dtype of the IR")
                expected = value.dtype
            case "load":
                self._access(value.attribute, value.indices, value.mask)
                expected = value.attribute.dtype
            case "reduce":
                _require(value.attribute in REDUCTIONS, f"{value.attribute} is no reduction")
                expected = REDUCTIONS[value.attribute].result_dtype(dtypes[0])
            case "scan":
                _require(value.attribute[1] in kept, "scan runs along an axis that it lacks")
                expected = REDUCTIONS[value.attribute[0]].result_dtype(dtypes[0])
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
        _require(
            (loop.condition is not None) == (loop.kind in ("if", "while")), "a stray condition"
        )
        if loop.condition:
            _require(
                loop.condition.dtype == BOOL and not loop.condition.axes,
                "a condition is no scalar bool",
            )
            carried = any(loop.condition is carry.current for carry in loop.carries)
            _require(carried == (loop.kind == "while"), "only a while loop carries its condition")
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
