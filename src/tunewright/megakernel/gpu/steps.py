"""Takes a call of a kernel or a jit function apart into jobs, one for each slot."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tunewright.backends.arrays import DeviceArray, download
from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.megakernel.gpu.jobs import Allocator, Job, Jobs, Obstacle
from tunewright.runtime.arena import share_buffers
from tunewright.runtime.execute import bind, finished, resolve
from tunewright.runtime.program import Program
from tunewright.runtime.residence.foreign import Borrower
from tunewright.runtime.residence.placement import adopted
from tunewright.support.errors import DeviceError

_MOST_PROGRAMS = 16


class Work(NamedTuple):
    """What a task runs."""

    jobs: Sequence[Job] = ()
    failure: Exception | None = None
    """What a check on the host has found. It is raised once the jobs have run."""
    value: Callable[[], Any] = lambda: None
    transient: Sequence[Any] = ()
    """The buffers whose contents matter neither before nor after."""


class Binder:
    def __init__(self, backend: GpuBackend) -> None:
        self.memory, self._jobs = backend.memory(), Jobs(backend)
        self._programs: dict[tuple[Any, Hashable], list[Program]] = {}

    def work_for(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Work:
        try:
            return self._work(op, *op._leaves(args, kwargs))
        except Obstacle as reason:
            refusal = f"{op.__name__} cannot be a task on {self.memory.device}: {reason}"
            raise DeviceError(refusal) from None

    def _work(self, op: Any, structure: Hashable, given: Sequence[Any]) -> Work:
        own = {key: adopted(leaf) for key, leaf in {id(x): x for x in given}.items()}
        leaves = [own[id(leaf)] for leaf in given]
        program, bound = self._bound(op, structure, leaves)
        shared, sizes = share_buffers(program) if program.allocations else ({}, [])
        allocator = Allocator(self.memory)
        buffers = list(map(allocator.allocate, sizes))
        fresh = enumerate(program.allocations, program.first_allocation)
        values = [*bound, *(DeviceArray(self.memory, buffers[shared[n]], *a) for n, a in fresh)]
        results = tuple(values[slot] for slot in program.results)
        jobs, failure = self._jobs_of(program, values, allocator)
        kept = {id(array.buffer) for array in results}
        transient = [buffer for buffer in allocator.buffers if id(buffer) not in kept]
        value: Callable[[], Any] = partial(
            _value, program, bound if program.finish else (), results
        )
        if not all(map(operator.is_, given, leaves)):
            value = _in_kind(value, program, given, leaves)
        return Work(jobs, failure, value, transient)

    def _bound(self, op: Any, structure: Hashable, leaves: list[Any]) -> tuple[Program, list[Any]]:
        known = self._programs.get((op, structure), [])
        for program in known:
            if (bound := bind(program, leaves)) is not None:
                return program, bound
        while True:  # Another thread may change a setting or a global meanwhile.
            program = op._program(structure, leaves, self.memory.device)
            if program is None or any(each.memory is None for each in program.launches):
                raise Obstacle("a part of it is left to NumPy")
            if (bound := bind(program, leaves)) is not None:
                self._programs[op, structure] = [program, *known[: _MOST_PROGRAMS - 1]]
                return program, bound
            if all(watch.holds() for watch in program.watches):
                raise Obstacle("these arguments need Python's help")

    def _jobs_of(
        self, program: Program, values: list[Any], allocator: Allocator
    ) -> tuple[list[Job], Exception | None]:
        cuts, found = [self._jobs.cut(launch.kernel) for launch in program.launches], list[Job]()
        try:
            for launch, kernel in zip(program.launches, cuts, strict=True):
                arguments = [resolve(each, values) for each in launch.arguments]
                found.extend(self._jobs.of(kernel, arguments, allocator))  # Keeps what it has got.
        except DeviceError:
            raise
        except Exception as failure:
            return found, failure.with_traceback(None)
        return found, None


def _value(program: Program, bound: Sequence[Any], results: tuple[Any, ...]) -> Any:
    at_home = (download(array).copy(order="K") for array in results)
    return finished(program, bound, results if program.is_resident else tuple(at_home))


def _in_kind(
    value: Callable[[], Any], program: Program, given: Sequence[Any], own: Sequence[Any]
) -> Callable[[], Any]:
    """For a call on another library's arrays."""
    borrower = Borrower(given, own)
    borrower.expect(program)
    borrower.tell_of_writes(given)
    return lambda: borrower.in_kind(value(), given, own)
