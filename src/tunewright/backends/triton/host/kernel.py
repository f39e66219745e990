"""A loaded module, whose script it runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.gpu.script import Dispatch, Script
from tunewright.backends.protocol import Memory
from tunewright.backends.records import CompiledKernel
from tunewright.backends.triton.host.binding import (
    PARAMETERS_AT,
    Entry,
    array_of,
    facts_of,
    scratch_bytes,
    value_of,
)
from tunewright.backends.triton.host.compiler import Facts, is_amd, usual_facts
from tunewright.backends.triton.host.free_scalars import free_scalars
from tunewright.backends.triton.host.module import module_from
from tunewright.backends.triton.host.prepared import Prepared, Rehearsal, Slot, Splitter, splitter
from tunewright.backends.triton.launch_record import Function, Launch

if TYPE_CHECKING:
    from tunewright.backends.triton.host.memory import TorchMemory

MOST_PREPARED = 256
MOST_DISPATCHES = 1024


class TritonKernel:
    native_entry = None

    def __init__(self, compiled: CompiledKernel, memory: TorchMemory) -> None:
        assert isinstance(compiled.payload, str)
        record = Launch.from_source(compiled.payload)
        self._memory = memory
        self._module = module_from(compiled.payload)
        self._script = Script.from_json(record.script)
        self._phases = record.phases
        self._entries: dict[tuple[str, Facts], Entry] = {}
        self._prepared: dict[tuple[Any, ...], Prepared | None] = {}
        self._free: dict[tuple[int, int], int] = {}
        self._split: Splitter | None = None
        self._lock = threading.Lock()
        memory.admit(self._module)
        # Products are what outgrows shared memory. Other code waits for its real arguments,
        # because a wrong guess at their alignment would compile it twice.
        if "tl.dot(" in compiled.payload:
            for function, *_ in self._phases:
                self._entry(function, usual_facts(function, memory.target))

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        self._memory.run([(self, arguments)])

    def resident_groups(self) -> int:
        """How many groups of its one phase run at once."""
        ((function, *_),) = self._phases
        entry = self._entry(function, usual_facts(function, self._memory.target))
        return self._memory.resident_groups(entry, function.warps)

    def enqueue(self, arguments: Sequence[Any], stream: int) -> None:
        """The device is the current one."""
        prepared, inputs = self.prepare(arguments)
        if prepared is None:
            self._follow_script(arguments, stream)
        else:
            _workspaces = prepared.sizes and prepared.allocate(self._memory, inputs)
            prepared.enqueue(inputs, stream)

    def prepare(self, arguments: Sequence[Any]) -> tuple[Prepared | None, list[Any]]:
        """The launches for arguments like these, if they can be known ahead, and their inputs."""
        if self._split is None:
            if not self._script.is_static:
                return None, []
            self._free = free_scalars(self._script, self._phases, arguments)
            self._split = splitter(arguments, self._free.values())
        key, inputs = self._split(*arguments)
        try:
            return self._prepared[key], inputs
        except KeyError:
            pass
        prepared = self._rehearse(arguments)
        with self._lock:
            if len(self._prepared) >= MOST_PREPARED:
                del self._prepared[next(iter(self._prepared))]
            self._prepared[key] = prepared
        return prepared, inputs

    def _rehearse(self, arguments: Sequence[Any]) -> Prepared | None:
        rehearsal = Rehearsal(len(arguments))
        stand_ins = [
            replace(each, buffer=Slot(n, each.buffer.pointer))
            if type(each) is DeviceArray
            else each
            for n, each in enumerate(arguments)
        ]
        script = self._script.dispatches(stand_ins, cast(Memory, rehearsal))
        try:
            dispatches = list(islice(script, MOST_DISPATCHES + 1))
        except Exception:
            return None  # A check fails. What comes before it must still run, and then it raises.
        if len(dispatches) > MOST_DISPATCHES:
            return None
        for dispatch in dispatches:
            function, entry, values, scratch = self._bind(dispatch, rehearsal.allocate)
            rehearsal.add(entry, values, self._patches(function, dispatch, scratch))
        return rehearsal.finish(self._memory.device)

    def _patches(
        self, function: Function, dispatch: Dispatch, scratch: dict[int, Any]
    ) -> list[tuple[int, int]]:
        """Where each input goes among the launcher's arguments."""
        slots = {position: buffer.number for position, buffer in scratch.items()}
        for position, parameter in enumerate(function.parameters):
            place = dispatch.phase, parameter.argument
            if parameter.kind == "pointer":
                slots[position] = array_of(parameter, dispatch).buffer.number
            elif parameter.kind == "scalar" and place in self._free:
                slots[position] = self._free[place]
        return [(PARAMETERS_AT + position, slot) for position, slot in slots.items()]

    def _follow_script(self, arguments: Sequence[Any], stream: int) -> None:
        for dispatch in self._script.dispatches(arguments, self._memory):
            _, entry, values, _scratch = self._bind(dispatch, self._memory.allocate)
            Prepared(self._memory.device, [(entry, values, ())], ()).enqueue((), stream)

    def _bind(
        self, dispatch: Dispatch, allocate: Callable[[int], Any]
    ) -> tuple[Function, Entry, list[Any], dict[int, Any]]:
        """What to launch, the launcher's arguments, and the scratch buffers by position."""
        *special, general = self._phases[dispatch.phase]
        admitted = (each for each in special if each.admits(dispatch.arguments, dispatch.tiles))
        function = next(admitted, general)
        groups = function.groups(dispatch.tiles, self._memory.processors)
        values, scratch = [], {}
        for position, parameter in enumerate(function.parameters):
            if parameter.kind == "scratch":
                scratch[position] = allocate(scratch_bytes(parameter, dispatch, groups))
                values.append(scratch[position].pointer)
            else:
                values.append(value_of(parameter, dispatch))
        facts = facts_of(function, dispatch, values, is_amd(self._memory.target))
        entry = self._entry(function, facts)
        return function, entry, [groups, None, *values], scratch

    def _entry(self, function: Function, facts: Facts) -> Entry:
        key = function.name, facts
        if key not in self._entries:
            self._entries.setdefault(key, self._memory.entry(self._module, function, facts))
        return self._entries[key]
