"""A call made ready for one signature: what to check, allocate and launch, and what to return.

Everything is addressed by slot in one list of values: the call's flat arguments, then the captured
arrays, then the derived numbers, then the allocations.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tunewright.ir.dtypes import DType
from tunewright.runtime.signature import DeviceGuard, Guard, guard_for
from tunewright.support.location import Location
from tunewright.support.watch import Watch

if TYPE_CHECKING:
    from tunewright.backends.protocol import Backend, LoadedKernel, Memory
    from tunewright.backends.records import LaunchCandidate
    from tunewright.runtime.kernel import Kernel
    from tunewright.runtime.measuring.launch_tuning import Winner


class Allocation(NamedTuple):
    """A fresh dense array. Its strides, in bytes, may order the dimensions in any way."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        """In bytes."""
        return prod(self.shape) * self.dtype.itemsize


class View(NamedTuple):
    """Elements of the array in a slot. The offset from its first element and strides are bytes."""

    slot: int
    dtype: DType
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def distinct_bytes(self) -> int:
        extents = (n for n, stride in zip(self.shape, self.strides, strict=True) if stride)
        return prod(extents) * self.dtype.itemsize


class Number(NamedTuple):
    """The Python or NumPy number in a slot, converted to the dtype."""

    slot: int
    dtype: DType


class Switch:
    """A loaded kernel that stands for one of several, which it picks for each launch."""

    native_entry = None

    def current(self) -> LoadedKernel:
        raise NotImplementedError

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        self.current().launch(arguments, threads)


class KernelCall(NamedTuple):
    """A launch as it is known before its code is loaded."""

    kernel: Kernel
    backend: Backend
    candidate: LaunchCandidate
    arguments: tuple[View | Number | Any, ...]

    @property
    def written_slots(self) -> set[int]:
        return {cast(View, self.arguments[position]).slot for position in self.kernel.stores}

    @property
    def slots(self) -> set[int]:
        """Those of its arrays."""
        return {each.slot for each in self.arguments if type(each) is View}


class Label(NamedTuple):
    """What a profile calls a launch."""

    name: str
    device: str
    summary: str = ""
    lines: tuple[Location, ...] = ()


class Launch(NamedTuple):
    kernel: LoadedKernel
    arguments: tuple[View | Number | Any, ...]
    """One for each parameter. Anything but a view or a number is a fixed NumPy scalar."""
    threads: int
    estimated_ns: float
    winner: Winner | None = None
    """Set where a tuning record chose the kernel."""
    memory: Memory | None = None
    """Where the kernel takes its arrays, if not in the host's memory."""
    stores: tuple[int, ...] = ()
    """The positions of the arguments that it writes."""
    parts: tuple[Any, ...] = ()
    """If it runs a graph of tasks, the launches that those come from."""
    label: Label = Label("kernel", "cpu")

    @property
    def written(self) -> list[View]:
        return [cast(View, self.arguments[position]) for position in self.stores]


@dataclass(frozen=True)
class Program:
    guards: tuple[Guard, ...]
    watches: tuple[Watch, ...]
    captured: tuple[Any, ...]
    derive: Callable[..., tuple[Any, ...] | None] | None
    """Gives the derived numbers from the flat arguments, or None if the program does not apply."""
    derived_count: int
    allocations: tuple[Allocation, ...]
    launches: tuple[Launch, ...]
    results: tuple[int, ...]
    """The slots of the allocations that outlive the call."""
    finish: Callable[..., Any] | None
    """Makes the return value from the flat arguments followed by the results.

    Without it the call returns None, its one result, or a tuple of its several results.
    """
    written: tuple[int, ...] = ()
    """The slots of arguments that are changed. They must be writable and overlap no other array."""
    same: Mapping[int, int] = field(default_factory=dict)
    """Slots that must hold the very same view as an earlier, written one. That is no overlap."""
    ranges: Mapping[Number, range] = field(default_factory=dict)
    """Where int64 numbers must lie."""
    memory: Memory | None = None
    """Where it allocates, if not in the host's memory. NumPy arrays are copied there and back."""
    delegate: Callable[..., Any] | None = None
    """If set, it serves the flat arguments that the guards admit, and may still miss."""
    captured_guards: tuple[Guard, ...] = field(init=False, repr=False, compare=False)
    """The captured arrays' layouts when the program was made: an array can be resized in place."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "captured_guards", tuple(map(_layout, self.captured)))

    @property
    def is_resident(self) -> bool:
        """Whether its arguments are on a device, where its results then stay."""
        return any(type(guard) is DeviceGuard for guard in self.guards)

    @property
    def is_on_host(self) -> bool:
        return self.memory is None and all(launch.memory is None for launch in self.launches)

    @cached_property
    def quick_call(self) -> Callable[[Sequence[Any]], Any] | None:
        """Serves flat arguments or misses, for a program that never leaves its device."""
        if self.delegate is None and not self.is_resident:
            return None
        from tunewright.runtime.residence.warm_call import guarded_call

        return guarded_call(self)

    @cached_property
    def kernel_launches(self) -> tuple[Launch, ...]:
        """Each kernel's own launch, also where several have been joined into one."""
        return tuple(part for launch in self.launches for part in launch.parts or (launch,))

    @property
    def stored_slots(self) -> set[int]:
        return {view.slot for launch in self.launches for view in launch.written}

    @cached_property
    def views(self) -> tuple[View, ...]:
        arguments = (argument for launch in self.launches for argument in launch.arguments)
        return tuple(dict.fromkeys(each for each in arguments if isinstance(each, View)))

    @property
    def first_allocation(self) -> int:
        """The slot of the first allocation."""
        return len(self.guards) + len(self.captured) + self.derived_count

    @cached_property
    def numbers(self) -> tuple[Number, ...]:
        """The distinct conversions that the launches need."""
        arguments = (argument for launch in self.launches for argument in launch.arguments)
        return tuple(dict.fromkeys(a for a in (*arguments, *self.ranges) if isinstance(a, Number)))

    @cached_property
    def lifetimes(self) -> dict[int, tuple[int, int]]:
        """For the slot of each intermediate, the first and last launch that uses it."""
        spans = lifetimes_of((each.arguments for each in self.launches), self.first_allocation)
        return {slot: span for slot, span in spans.items() if slot not in self.results}


def lifetimes_of(steps: Iterable[Sequence[Any]], first_slot: int) -> dict[int, tuple[int, int]]:
    """For each slot from that one on, the first and the last step whose arguments have it."""
    spans: dict[int, tuple[int, int]] = {}
    for step, arguments in enumerate(steps):
        for view in arguments:
            if isinstance(view, View) and view.slot >= first_slot:
                spans[view.slot] = (spans.get(view.slot, (step,))[0], step)
    return spans


def peak_of(lives: Iterable[tuple[int, int, int]]) -> int:
    """The most bytes that are alive at once, given each size with its first and last step."""
    changes: Counter[int] = Counter()
    for size, first, last in lives:
        changes[first] += size
        changes[last + 1] -= size
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)


def _layout(array: Any) -> Guard:
    return guard_for(np.asarray(array) if isinstance(array, np.ndarray) else array)
