"""Runs one program as the tuner's candidate, on the same native path that serves real calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from tunewright.backends.cpu.native.buffers import buffers
from tunewright.backends.cpu.native.pool import parallel_for_address
from tunewright.runtime.dispatch import Dispatcher
from tunewright.runtime.execute import allocate, bind, resolve, run_bound
from tunewright.runtime.program import Allocation, Program
from tunewright.support.errors import InternalError

_NO_ANSWER = 0xA5A5A5A5A5A5A5A5


def spoil(output: NDArray[Any]) -> None:
    """Fills an array with something that no candidate computes by chance."""
    bits = output.view(f"u{output.itemsize}")
    bits.fill(_NO_ANSWER % 256**output.itemsize)


def run_spoilt(program: Program, /, *leaves: Any) -> Any:
    """Runs a whole program so that an element which no kernel writes cannot be right by chance."""
    return run_bound(program, _bound(program, leaves), _allocate_spoilt)


def _allocate_spoilt(allocation: Allocation) -> NDArray[Any]:
    spoil(array := allocate(allocation))
    return array


def _bound(program: Program, leaves: Sequence[Any]) -> list[Any]:
    values = bind(program, leaves)
    if values is None:
        raise InternalError("a trial's arguments differ from those it was made for")
    return values


class Trial(Dispatcher):
    def __init__(self, program: Program) -> None:
        self._program = program
        # With an empty cache these are compiled, which must not count against a candidate.
        self._go_native()
        parallel_for_address(threads=2)
        buffers()

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        """The first run, which is the one that is checked.

        Recycled memory may hold another candidate's right answer, so the outputs are spoilt first.
        """
        program = self._program
        values = [*_bound(program, args), *map(_allocate_spoilt, program.allocations)]
        for launch in program.launches:
            launch.kernel.launch(
                [resolve(each, values) for each in launch.arguments], launch.threads
            )
        self.install(program)
        return tuple(values[slot] for slot in program.results)
