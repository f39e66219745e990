"""Takes a call of a kernel or a jit function apart into dispatches, one for each slot."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tunewright.backends.arrays import DeviceArray, address_of, download
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.backends.gpu.script import Dispatch
from tunewright.backends.protocol import Memory
from tunewright.megakernel.gpu.cuts import Cut, cut
from tunewright.megakernel.gpu.routines import MODEST, Routine
from tunewright.runtime.arena import share_buffers
from tunewright.runtime.compile_cache import origin_of
from tunewright.runtime.execute import bind, finished, resolve
from tunewright.runtime.foreign import Borrower
from tunewright.runtime.placement import adopted
from tunewright.runtime.program import Launch, Program, Switch
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.errors import DeviceError

_MOST_PROGRAMS = 16


class Work(NamedTuple):
    """What a task runs."""

    dispatches: Sequence[tuple[Routine, Dispatch]] = ()
    failure: Exception | None = None
    """What a check on the host has found. It is raised once the dispatches have run."""
    value: Callable[[], Any] = lambda: None
    transient: Sequence[Any] = ()
    """The buffers whose contents matter neither before nor after."""


class Binder:
    def __init__(self, backend: GpuBackend) -> None:
        self._backend, self.memory = backend, backend.memory()
        self._programs: dict[tuple[Any, Hashable], list[Program]] = {}

    def work_for(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Work:
        structure, given = op._leaves(args, kwargs)
        own = {key: adopted(leaf) for key, leaf in {id(x): x for x in given}.items()}
        leaves = [own[id(leaf)] for leaf in given]
        program, bound = self._bound(op, structure, leaves)
        shared, sizes = share_buffers(program)
        allocator = _Allocator(self.memory)
        buffers = list(map(allocator.allocate, sizes))
        fresh = enumerate(program.allocations, program.first_allocation)
        values = [*bound, *(DeviceArray(self.memory, buffers[shared[n]], *a) for n, a in fresh)]
        results = tuple(values[slot] for slot in program.results)
        dispatches, failure = self._dispatches(op.__name__, program, values, allocator)
        kept = {id(array.buffer) for array in results}
        transient = [buffer for buffer in allocator.buffers if id(buffer) not in kept]
        value: Callable[[], Any] = partial(
            _value, program, bound if program.finish else (), results
        )
        if not all(map(operator.is_, given, leaves)):
            value = _in_kind(value, program, given, leaves)
        return Work(dispatches, failure, value, transient)

    def _bound(self, op: Any, structure: Hashable, leaves: list[Any]) -> tuple[Program, list[Any]]:
        known = self._programs.get((op, structure), [])
        for program in known:
            if (bound := bind(program, leaves)) is not None:
                return program, bound
        while True:  # Another thread may change a setting or a global meanwhile.
            program = op._program(structure, leaves, self.memory.device)
            if program is None or any(each.memory is None for each in program.launches):
                raise self._refusal(op.__name__, "a part of it is left to NumPy")
            if (bound := bind(program, leaves)) is not None:
                self._programs[op, structure] = [program, *known[: _MOST_PROGRAMS - 1]]
                return program, bound
            if all(watch.holds() for watch in program.watches):
                raise self._refusal(op.__name__, "these arguments need Python's help")

    def _dispatches(
        self, name: str, program: Program, values: list[Any], allocator: Any
    ) -> tuple[list[tuple[Routine, Dispatch]], Exception | None]:
        cuts = [self._cut(name, launch) for launch in program.launches]
        found: list[tuple[Routine, Dispatch]] = []
        for launch, (script, sources, _) in zip(program.launches, cuts, strict=True):
            arguments = [resolve(each, values) for each in launch.arguments]
            self._check(name, (each for each in arguments if type(each) in ARRAY_TYPES))
            try:
                for each in script.dispatches(arguments, allocator):
                    if math.prod(each.tiles) > MODEST:
                        raise self._refusal(name, f"one of its loops has over {MODEST:,} tiles")
                    found.append((sources[each.phase].routine_for(each.arguments), each))
            except DeviceError:
                raise
            except Exception as failure:
                return found, failure.with_traceback(None)
        return found, None

    def _check(self, name: str, arrays: Iterator[Any]) -> None:
        for array in arrays:
            if type(array) is DeviceArray and array.memory is not self.memory:
                raise self._refusal(name, f"an array is on {array.device}; use tw.to_device")
            steps = (step for n, step in zip(array.shape, array.strides, strict=True) if n > 1)
            if array.size and any(n % array.dtype.itemsize for n in (address_of(array), *steps)):
                raise self._refusal(name, f"an array of {array.dtype} is not aligned; pass a copy")

    def _cut(self, name: str, launch: Launch) -> Cut:
        loaded = launch.kernel.current() if isinstance(launch.kernel, Switch) else launch.kernel
        origin = origin_of(loaded)
        assert origin
        found = cut(*origin, self._backend)
        if found.obstacle:
            raise self._refusal(name, found.obstacle)
        return found

    def _refusal(self, name: str, reason: str) -> DeviceError:
        return DeviceError(f"{name} cannot be a task on {self.memory.device}: {reason}")


def _value(program: Program, bound: Sequence[Any], results: tuple[Any, ...]) -> Any:
    at_home = (download(array).copy(order="K") for array in results)
    return finished(program, bound, results if program.is_resident else tuple(at_home))


def _in_kind(
    value: Callable[[], Any], program: Program, given: Sequence[Any], own: Sequence[Any]
) -> Callable[[], Any]:
    """For a call on another library's arrays."""
    borrower = Borrower(given, own)
    borrower.expect_writes(program.stored_slots)
    borrower.tell_of_writes(given)
    return lambda: borrower.in_kind(value(), given, own)


class _Allocator:
    def __init__(self, memory: Memory) -> None:
        self._memory, self.buffers = memory, list[Any]()
        self.address, self.device = memory.address, memory.device

    def allocate(self, size: int) -> Any:
        self.buffers.append(self._memory.allocate(size))
        return self.buffers[-1]
