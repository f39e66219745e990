"""Decides what a call must compute, and how to make its return value as NumPy would."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, as_scalar
from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.changes import written_captures
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer
from tunewright.graph.tracing.stand_ins.tape import Entry
from tunewright.runtime.formula import Formula, Given, Made, Step
from tunewright.runtime.host_ops import (
    copy_beside,
    make_dict,
    make_list,
    make_named,
    make_tuple,
    view,
)
from tunewright.runtime.residence.foreign import teller_of_writes
from tunewright.runtime.signature import same_value
from tunewright.support.purity import is_immutable, is_named_tuple

Operand = Any
"""Of a formula that is given the leaves and then the outputs."""


class Results:
    def __init__(self, returned: Any, leaf_count: int, written: dict[int, Node]) -> None:
        self.outputs: list[Node] = []
        self._leaf_count = leaf_count
        self._steps: list[Step] = []
        self._made: dict[int, Operand] = {}
        self._constants: list[Any] = []
        self._outside = {id(seen): real for real, seen in current().stand_ins.values()}

        arrays = {id(each): each for each in _arrays_in(returned, set())}
        self._sharers = Counter(array.buffer for array in arrays.values())
        self._reshaped = {
            array.buffer
            for array in arrays.values()
            if any(step.op == "reshape" for step in array.steps or ())
        }
        for buffer in self._sharers:
            if sum(other in self._sharers for other in buffer.possible_aliases) > 1:
                refuse("returning an array beside a reshape that may be its view is not compiled")

        self._root = self._value(returned)
        self._written, self._captures = written, list(written_captures())
        self._tell = teller_of_writes(buffer.captured for buffer in self._captures)
        self._is_plain = not self._tell and self._lists_outputs(returned)

    @property
    def roots(self) -> list[Node]:
        """The nodes that the call needs. A captured array needs a slot even if it is not read."""
        captures = (node for b in self._captures for node in (b.origin, b.node) if node)
        return [*self.outputs, *self._written.values(), *captures]

    @property
    def updates(self) -> tuple[tuple[int, Node], ...]:
        """To be read once the captured arrays have their slots."""
        captures = ((b.origin.attribute, b.node) for b in self._captures if b.origin)
        return (*self._written.items(), *captures)

    def finish(self) -> Callable[..., Any] | None:
        if self._is_plain:
            return None
        telling = [Step(self._tell, ())] if self._tell else []
        return Formula([*self._steps, *telling], [self._root]).finish

    def _lists_outputs(self, returned: Any) -> bool:
        if returned is None:
            return True
        outputs = tuple(Given(self._leaf_count + n) for n in range(len(self.outputs)))
        if len(outputs) == 1:
            return not self._steps and same_value(self._root, outputs[0])
        is_alone = bool(outputs) and [step.function for step in self._steps] == [make_tuple]
        return is_alone and same_value(self._steps[0].operands, outputs)

    def _output(self, node: Node) -> Given:
        is_fresh = node.operands or (node.op == "written" and node.attribute is None)
        self.outputs.append(node if is_fresh and node not in self.outputs else emit.copy(node))
        return Given(self._leaf_count + len(self.outputs) - 1)

    def _step(self, function: Callable[..., Any], *operands: Operand) -> Made:
        """It runs once a call, so that a value that is returned twice is one object."""
        self._steps.append(Step(function, operands))
        return Made(len(self._steps) - 1)

    def _value(self, value: Any) -> Operand:
        if id(value) not in self._made:
            self._made[id(value)] = self._new_value(value)
        return self._made[id(value)]

    def _new_value(self, value: Any) -> Operand:
        kind = type(value)
        if kind is ArrayTracer:
            return self._array(value)
        if kind is NumberTracer:
            return self._number(value.tape_entry)
        if id(value) in self._outside:
            return self._outside[id(value)]
        if is_immutable(value):
            return value
        if kind is np.ndarray:
            return self._constant(value)
        if id(value) in current().copies:
            refuse("returning a list or a dict that was an argument is not compiled")
        if kind not in (tuple, list, dict) and not is_named_tuple(kind):
            refuse(f"returning a value of type {value.__class__.__name__} is not compiled")
        if kind is dict:
            return self._step(make_dict, *(self._value(x) for pair in value.items() for x in pair))
        items = [self._value(item) for item in value]
        if kind in (tuple, list):
            return self._step(make_tuple if kind is tuple else make_list, *items)
        return self._step(make_named, kind, *items)

    def _constant(self, array: Any) -> Operand:
        shared = any(np.may_share_memory(array, other) for other in self._constants)
        if shared or not array.flags.writeable or array.dtype.hasobject:
            refuse("returning this view of an array made from constants is not compiled")
        self._constants.append(array)
        return self._step(copy_beside, array, *map(Given, range(self._leaf_count)))

    def _array(self, array: ArrayTracer) -> Operand:
        buffer, steps = array.buffer, array.steps
        computed = buffer.slot is None and buffer.captured is None
        array.require_certain()
        if computed and self._sharers[buffer] == 1 and not array.is_read_only:
            output = self._output(array.node)
            return self._step(as_scalar, output) if array.is_scalar else output
        if id(buffer) not in self._made:
            self._made[id(buffer)] = self._buffer(buffer)
        base = self._made[id(buffer)]
        if steps is None:
            return base
        result = self._step(operator.getitem, base, ...)
        for step in steps:
            starts, attribute = [], step.attribute
            if step.op == "shift":
                starts = [self._index(start) for _, start, _ in attribute]
                attribute = tuple((axis, None, stride) for axis, _, stride in attribute)
            result = self._step(view, result, tuple(step._replace(attribute=attribute)), *starts)
        return result

    def _index(self, start: Node) -> Operand:
        if (entry := current().tape.number_nodes.get(start)) is not None:
            return self._number(entry)
        return self._step(as_scalar, self._output(start))

    def _buffer(self, buffer: Buffer) -> Operand:
        if buffer.slot is not None:
            return Given(buffer.slot)
        if buffer.captured is not None:
            return buffer.captured
        output = self._output(buffer.node)
        # A reshape was taken for a view on the grounds that its base is in C order.
        return self._step(c_order, output) if buffer in self._reshaped else output

    def _number(self, wanted: Entry) -> Operand:
        """Computes a returned number again from the leaves."""
        needed, pending = {wanted}, [wanted]
        while pending:
            operands = {each for each in pending.pop().operands if type(each) is Entry} - needed
            needed |= operands
            pending.extend(operands)
        known: dict[Entry, Operand] = {}
        for entry in sorted(needed, key=lambda entry: entry.position):
            taken = (known[each] if type(each) is Entry else each for each in entry.operands)
            function = entry.function
            known[entry] = self._step(function, *taken) if function else Given(entry.position)
        return known[wanted]


def c_order(array: Any) -> Any:
    if type(array) is DeviceArray:
        from tunewright.graph.device_copies import in_c_order

        return in_c_order(array)
    return np.asarray(array, order="C")


def _arrays_in(value: Any, seen: set[int]) -> Iterator[ArrayTracer]:
    if type(value) is ArrayTracer:
        yield value
    elif issubclass(type(value), tuple | list | dict) and id(value) not in seen:
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item, seen)
