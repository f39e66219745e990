"""Decides what a call must compute, and how to make its return value as NumPy would."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray, as_scalar
from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import ArrayTracer
from tunewright.graph.tracing.changes import written_captures
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.scalars import NumberTracer
from tunewright.graph.tracing.structure import make_container
from tunewright.graph.tracing.tape import Entry
from tunewright.runtime.foreign import teller_of_writes
from tunewright.runtime.placement import is_storable
from tunewright.support.purity import is_immutable, is_named_tuple

Maker = Callable[[list[Any]], Any]
"""Makes one value from those before it: the leaves, the outputs, and what earlier makers made."""


class Results:
    def __init__(self, returned: Any, leaf_count: int, written: dict[int, Node]) -> None:
        self.outputs: list[Node] = []
        self._leaf_count = leaf_count
        self._makers: list[Maker] = []
        self._made: dict[int, Maker] = {}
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
        self._is_plain = not (self._makers or self._tell) and self._lists_outputs(returned)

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
        makers, root = [*self._makers, *filter(None, [self._tell])], self._root

        def finish(*given: Any) -> Any:
            made: list[Any] = []
            values = [*given, made]
            for maker in makers:
                made.append(maker(values))
            return root(values)

        return finish

    def _lists_outputs(self, returned: Any) -> bool:
        items = returned if type(returned) is tuple and len(returned) > 1 else (returned,)
        if returned is None:
            return True
        return len(items) == len(self.outputs) and all(type(i) is ArrayTracer for i in items)

    def _output(self, node: Node) -> int:
        is_fresh = node.operands or (node.op == "written" and node.attribute is None)
        self.outputs.append(node if is_fresh and node not in self.outputs else emit.copy(node))
        return self._leaf_count + len(self.outputs) - 1

    def _once(self, maker: Maker) -> Maker:
        """Runs the maker once a call, so that a value that is returned twice is one object."""
        index = len(self._makers)
        self._makers.append(maker)
        return lambda values: values[-1][index]

    def _value(self, value: Any) -> Maker:
        if id(value) not in self._made:
            self._made[id(value)] = self._new_value(value)
        return self._made[id(value)]

    def _new_value(self, value: Any) -> Maker:
        kind = type(value)
        if kind is ArrayTracer:
            return self._array(value)
        if kind is NumberTracer:
            return _number(value.tape_entry)
        if id(value) in self._outside:
            real = self._outside[id(value)]
            return lambda _: real
        if is_immutable(value):
            return lambda _: value
        if kind is np.ndarray:
            return self._constant(value)
        if id(value) in current().copies:
            refuse("returning a list or a dict that was an argument is not compiled")
        if kind not in (tuple, list, dict) and not is_named_tuple(kind):
            refuse(f"returning a value of type {value.__class__.__name__} is not compiled")
        keys = [self._value(key) for key in value] if kind is dict else []
        items = [self._value(item) for item in (value.values() if kind is dict else value)]

        def build(values: list[Any]) -> Any:
            return make_container(kind, [k(values) for k in keys], [i(values) for i in items])

        return build if kind is tuple else self._once(build)

    def _constant(self, array: Any) -> Maker:
        shared = any(np.may_share_memory(array, other) for other in self._constants)
        if shared or not array.flags.writeable or array.dtype.hasobject:
            refuse("returning this view of an array made from constants is not compiled")
        self._constants.append(array)
        count = self._leaf_count
        return self._once(lambda values: _copy_beside(array, values[:count]))

    def _array(self, array: ArrayTracer) -> Maker:
        buffer, steps = array.buffer, array.steps
        computed = buffer.slot is None and buffer.captured is None
        array.require_certain()
        if computed and self._sharers[buffer] == 1 and not array.is_read_only:
            output = itemgetter(self._output(array.node))
            return (
                self._once(lambda values: as_scalar(output(values))) if array.is_scalar else output
            )
        if id(buffer) not in self._made:
            self._made[id(buffer)] = self._buffer(buffer)
        base = self._made[id(buffer)]
        if steps is None:
            return base

        starts = [
            [self._index(start) for _, start, _ in step.attribute] if step.op == "shift" else []
            for step in steps
        ]

        def view(values: list[Any]) -> Any:
            result = base(values)[...]
            for step, makers in zip(steps, starts, strict=True):
                fixed = step.at([int(maker(values)) for maker in makers]) if makers else step
                result = fixed.take(result)
            return result

        return self._once(view)

    def _index(self, start: Node) -> Maker:
        if (entry := current().tape.number_nodes.get(start)) is not None:
            return _number(entry)
        output = itemgetter(self._output(start))
        return lambda values: as_scalar(output(values))

    def _buffer(self, buffer: Buffer) -> Maker:
        if buffer.slot is not None:
            return itemgetter(buffer.slot)
        if (captured := buffer.captured) is not None:
            return lambda _: captured
        output = itemgetter(self._output(buffer.node))
        if buffer not in self._reshaped:
            return output
        # A reshape was taken for a view on the grounds that its base is in C order.
        return self._once(lambda values: _in_c_order(output(values)))


def _in_c_order(array: Any) -> Any:
    if type(array) is DeviceArray:
        from tunewright.graph.device_copies import in_c_order

        return in_c_order(array)
    return np.asarray(array, order="C")


def _copy_beside(array: Any, leaves: Sequence[Any]) -> Any:
    """A copy where the arguments are."""
    for leaf in leaves:
        if type(leaf) is DeviceArray and is_storable(array.dtype):
            from tunewright.runtime.staging import upload_dense

            return upload_dense(leaf.memory, array)
    return array.copy(order="K")


def _arrays_in(value: Any, seen: set[int]) -> Iterator[ArrayTracer]:
    if type(value) is ArrayTracer:
        yield value
    elif issubclass(type(value), tuple | list | dict) and id(value) not in seen:
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item, seen)


def _number(wanted: Entry) -> Maker:
    """Computes a returned number again from the leaves."""
    needed, pending = {wanted}, [wanted]
    while pending:
        operands = {each for each in pending.pop().operands if type(each) is Entry} - needed
        needed |= operands
        pending.extend(operands)
    entries: Sequence[Entry] = sorted(needed, key=lambda entry: entry.position)

    def compute(values: list[Any]) -> Any:
        known: dict[Entry, Any] = {}
        for entry in entries:
            operands = (known[each] if type(each) is Entry else each for each in entry.operands)
            known[entry] = entry.function(*operands) if entry.function else values[entry.position]
        return known[wanted]

    return compute
