"""Runs one program as the tuner's candidate, on the same native path that serves real calls."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from tunewright.backends.cpu.native.buffers import buffers
from tunewright.backends.cpu.native.pool import parallel_for_address
from tunewright.runtime.dispatch import Dispatcher
from tunewright.runtime.execute import allocate, bind, resolve
from tunewright.runtime.program import Program
from tunewright.support.errors import InternalError

_NO_ANSWER = 0xA5A5A5A5A5A5A5A5


def spoil(output: NDArray[Any]) -> None:
    """Fills an array with something that no candidate computes by chance."""
    bits = output.view(f"u{output.itemsize}")
    bits.fill(_NO_ANSWER % 256**output.itemsize)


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
        values = bind(program, args)
        if values is None:
            raise InternalError("a trial's arguments differ from those it was made for")
        for allocation in program.allocations:
            values.append(allocate(allocation))
            spoil(values[-1])
        for launch in program.launches:
            launch.kernel.launch(
                [resolve(each, values) for each in launch.arguments], launch.threads
            )
        self.install(program)
        return tuple(values[slot] for slot in program.results)
