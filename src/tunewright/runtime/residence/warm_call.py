"""Writes a program for resident arrays as one straight Python function, for its warm calls.

The native call has checked the arguments' types and fixed values. This must agree with `bind` and
`DeviceRun` on the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tunewright.backends.arrays import DeviceArray, byte_span
from tunewright.backends.at_home import HOME_COPY
from tunewright.ir.dtypes import FLOAT32, FLOAT64
from tunewright.runtime.arena import share_buffers
from tunewright.runtime.execute import MISS, convert
from tunewright.runtime.program import Number, Program, Switch, View
from tunewright.runtime.signature import (
    ArrayGuard,
    DeviceGuard,
    NumberGuard,
    ValueGuard,
    admitted_type,
)
from tunewright.support.counters import count
from tunewright.support.watch import ABSENT, ItemWatch

_LARGEST_SINGLE = 3.4e38


def warm_call(program: Program) -> Callable[..., Any] | None:
    """None if the program moves data between devices, beside which Python's time is small."""
    guards = (*program.guards, *program.captured_guards)
    if not program.is_resident or any(type(guard) is ArrayGuard for guard in guards):
        return None
    if any(
        e.memory is not program.memory or isinstance(e.kernel, Switch) for e in program.launches
    ):
        return None
    return _Writer(program).function()


def guarded_call(program: Program) -> Callable[[Sequence[Any]], Any] | None:
    """The same, with the checks that the native call would have made."""
    if (call := program.delegate or warm_call(program)) is None:
        return None
    types = tuple(map(admitted_type, program.guards))
    fixed = [(n, guard) for n, guard in enumerate(program.guards) if type(guard) is ValueGuard]

    def guarded(leaves: Sequence[Any]) -> Any:
        if tuple(map(type, leaves)) != types:
            return MISS
        if fixed and not all(guard.admits(leaves[n]) for n, guard in fixed):
            return MISS
        return call(*leaves)

    return guarded


class _Writer:
    """The value in slot 3 is `v3`. Every object reaches the code by a name, never as text."""

    def __init__(self, program: Program) -> None:
        assert program.memory is not None
        self._program, memory = program, program.memory
        self._guards = dict(enumerate((*program.guards, *program.captured_guards)))
        self._arrays = {n: g for n, g in self._guards.items() if type(g) is DeviceGuard}
        self._fresh = dict(enumerate(program.allocations, program.first_allocation))
        self._buffers, self._sizes = share_buffers(program)
        self._operands: dict[View | Number, str] = {}
        self._scope: dict[str, Any] = {
            **{f"v{n}": array for n, array in enumerate(program.captured, len(program.guards))},
            **{"MISS": MISS, "Array": DeviceArray, "convert": convert, "count": count},
            **{"memory": memory, "allocate": memory.allocate, "address": memory.address},
        }

    def function(self) -> Callable[..., Any]:
        leaves = ", ".join(f"v{n}" for n in range(len(self._program.guards)))
        body = [*self._checks(), *self._overlaps(), *self._numbers(leaves), *self._run(leaves)]
        source = "\n    ".join([f"def call({leaves}):", *body])
        exec(compile(source, "<tunewright warm call>", "exec"), self._scope)
        function: Callable[..., Any] = self._scope.pop("call")
        return function

    def _name(self, value: object) -> str:
        self._scope[name := f"c{len(self._scope)}"] = value
        return name

    def _checks(self) -> Iterator[str]:
        yield f"if {self._name(HOME_COPY.get)}(): return MISS"
        for slot in range(len(self._program.guards)):
            if guard := self._arrays.get(slot):
                dtype, shape, strides, _ = map(self._name, guard)
                yield f"if v{slot}.shape != {shape} or v{slot}.strides != {strides}: return MISS"
                yield f"if v{slot}.dtype is not {dtype} and v{slot}.dtype != {dtype}: return MISS"
                yield f"if v{slot}.memory is not memory: return MISS"
        for watch in self._program.watches:
            if isinstance(watch, ItemWatch):
                mapping, key, expected, absent = map(self._name, (*watch, ABSENT))
                yield f"if {mapping}.get({key}, {absent}) is not {expected}: return MISS"
            else:
                yield f"if not {self._name(watch.holds)}(): return MISS"

    def _overlaps(self) -> Iterator[str]:
        written, same = self._program.written, self._program.same
        spans = {
            n: byte_span(g.shape, g.strides, g.dtype.itemsize) for n, g in self._arrays.items()
        }
        for slot in spans if written else ():
            yield f"p{slot} = address(v{slot}.buffer) + v{slot}.offset"
        for slot in written:
            yield f"if not v{slot}.writable: return MISS"
            low, high = spans[slot]
            for other, (start, end) in spans.items():
                if same.get(other, other) == same.get(slot, slot):
                    yield from [f"if p{other} != p{slot}: return MISS"] * (other != slot)
                elif low < high and start < end:
                    yield f"if {low - end} < p{other} - p{slot} < {high - start}: return MISS"

    def _numbers(self, leaves: str) -> Iterator[str]:
        program = self._program
        if program.derive is not None:
            yield f"if (derived := {self._name(program.derive)}({leaves})) is None: return MISS"
            for n, slot in enumerate(range(len(self._guards), program.first_allocation)):
                yield f"v{slot} = derived[{n}]"
        for n, number in enumerate(program.numbers):
            name = self._operands[number] = f"n{n}"
            yield f"if ({name} := {self._conversion(number)}) is None: return MISS"
            if (span := program.ranges.get(number)) is not None:
                yield f"if not {span.start} <= int({name}) < {span.stop}: return MISS"

    def _conversion(self, number: Number) -> str:
        value, guard = f"v{number.slot}", self._guards.get(number.slot)
        general = f"convert({value}, {self._name(number.dtype)})"
        if type(guard) is not NumberGuard or guard.type not in (int, float):
            return general
        if number.dtype in (FLOAT32, FLOAT64):
            fits = f"abs({value}) < {_LARGEST_SINGLE}"
        elif guard.type is int and number.dtype.kind == "i":
            fits = f"abs({value}) < {2 ** (8 * number.dtype.itemsize - 1)}"
        else:
            return general
        return f"({self._name(number.dtype.type)}({value}) if {fits} else {general})"

    def _run(self, leaves: str) -> Iterator[str]:
        program = self._program
        for number, size in enumerate(self._sizes):
            yield f"b{number} = allocate({size})"
        for slot in program.results:
            layout = ", ".join(map(self._name, self._fresh[slot]))
            yield f"v{slot} = Array(memory, b{self._buffers[slot]}, {layout})"
        for number, view in enumerate(program.views):
            self._operands[view] = f"w{number}"
            yield f"w{number} = {self._view(view)}"
        launches = (
            f"({self._name(each.kernel)}, [{', '.join(map(self._operand, each.arguments))}])"
            for each in program.launches
        )
        if program.launches:
            yield f"count('launches', {len(program.launches)})"
            yield f"memory.run([{', '.join(launches)}])"
        results = ", ".join(f"v{slot}" for slot in program.results)
        if program.finish is None:
            yield f"return {results}"
        else:
            yield f"return {self._name(program.finish)}({leaves}, {results})"

    def _view(self, view: View) -> str:
        slot, dtype, offset, shape, strides = view
        whole = self._fresh[slot] if slot in self._program.results else self._arrays.get(slot)
        if whole is not None and not offset and (dtype, shape, strides) == whole[:3]:
            return f"v{slot}"
        layout = ", ".join(map(self._name, (dtype, shape, strides)))
        if slot in self._fresh:
            return f"Array(memory, b{self._buffers[slot]}, {layout}, {offset})"
        return f"Array(memory, v{slot}.buffer, {layout}, v{slot}.offset + {offset})"

    def _operand(self, argument: Any) -> str:
        is_named = isinstance(argument, View | Number)
        return self._operands[argument] if is_named else self._name(argument)
