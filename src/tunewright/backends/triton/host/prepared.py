"""A static script's launches, worked out once for every call with the same layouts.

What may change from call to call are the *inputs*: one for each of the kernel's arguments, be it
an address or a free scalar, and then the address of each workspace.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.triton.host.binding import STREAM_AT, Entry
from tunewright.backends.triton.host.buffers import Buffer
from tunewright.backends.triton.host.compiler import ALIGNMENT
from tunewright.backends.triton.host.driver import failure

if TYPE_CHECKING:
    from tunewright.backends.triton.host.memory import TorchMemory

_MOST_WORKSPACES = 8

Splitter = Callable[..., tuple[tuple[Any, ...], list[Any]]]
Patches = Sequence[tuple[int, int]]
"""Positions among the launcher's arguments, each with the number of its input."""


@dataclass(eq=False, frozen=True, slots=True)
class Prepared:
    device: str
    launches: Sequence[tuple[Entry, list[Any], Patches]]
    sizes: Sequence[int]
    """Of the workspaces."""

    def allocate(self, memory: TorchMemory, inputs: list[Any]) -> list[Buffer]:
        """Adds the workspaces to the inputs. They must be kept until the launches are enqueued."""
        workspaces = [memory.allocate(size) for size in self.sizes]
        inputs += [workspace.pointer for workspace in workspaces]
        return workspaces

    def enqueue(self, inputs: Sequence[Any], stream: int) -> None:
        for entry, template, patches in self.launches:
            values = template.copy()
            values[STREAM_AT] = stream
            for position, number in patches:
                values[position] = inputs[number]
            try:
                entry.launcher(*values)
            except RuntimeError as problem:
                raise failure(self.device, "launching a kernel", problem) from problem


def splitter(arguments: Sequence[Any], free: Collection[int]) -> Splitter:
    """A function from a kernel's arguments to what decides their launches, and their inputs.

    It is written out for these kinds of argument, to spare each launch a loop over them.
    """
    key, inputs = [], []
    for n, argument in enumerate(arguments):
        if type(argument) is DeviceArray:
            pointer = f"(p{n} := a{n}.buffer.pointer + a{n}.offset)"
            key += [f"a{n}.shape", f"a{n}.strides", f"{pointer} % {ALIGNMENT}"]
            inputs.append(f"p{n}")
        elif n in free:
            inputs.append(f"int(a{n})" if argument.dtype.kind in "iu" else f"float(a{n})")
        else:
            key.append(f"a{n}.tobytes()")  # Equality would take -0.0 for 0.0.
            inputs.append("None")
    names = ", ".join(f"a{n}" for n in range(len(arguments)))
    parts = "".join(f"{part}, " for part in key)
    function: Splitter = eval(f"lambda {names}: (({parts}), [{', '.join(inputs)}])", {})
    return function


class Slot(NamedTuple):
    """Stands for a buffer in a rehearsal."""

    number: int
    pointer: int


class Rehearsal:
    """Takes the place of the memory while a script is run only to note what it does."""

    def __init__(self, arguments: int) -> None:
        self._arguments = arguments
        self._sizes: list[int] = []
        self._launches: list[tuple[Entry, list[Any], Patches]] = []

    def allocate(self, size: int) -> Slot:
        self._sizes.append(size)
        return Slot(self._arguments + len(self._sizes) - 1, 0)

    def add(self, entry: Entry, values: list[Any], patches: Patches) -> None:
        self._launches.append((entry, values, patches))

    def finish(self, device: str) -> Prepared | None:
        """None for a loop that allocates in each pass: the workspaces would all live at once."""
        if len(self._sizes) > _MOST_WORKSPACES:
            return None
        return Prepared(device, self._launches, self._sizes)
