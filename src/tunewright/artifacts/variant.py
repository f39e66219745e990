"""One signature for one target, read from a manifest, and the programs that are made of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tunewright.artifacts.container import Payloads, payload_in
from tunewright.artifacts.fields import fields, listed, natural, require
from tunewright.artifacts.formulas import name_of, read_formula
from tunewright.artifacts.interface import (
    ArrayLeaf,
    Mismatch,
    NumberLeaf,
    ValueLeaf,
    read_interface,
)
from tunewright.artifacts.kernels import read_kernel
from tunewright.artifacts.launches import DERIVED, StoredLaunch, Whole, read_launch
from tunewright.artifacts.targets import read_target
from tunewright.artifacts.values import read_array, read_layout, span_of
from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.interrupts import load_handler
from tunewright.backends.cpu.native.loader import is_offered, offer_routines
from tunewright.backends.cpu.native.routines.signals import on_interrupt
from tunewright.ir.dtypes import INT64
from tunewright.runtime import host_ops
from tunewright.runtime.execute import convert, is_writable
from tunewright.runtime.formula import Given
from tunewright.runtime.overlap import may_overlap, may_overlap_itself, spans_meet
from tunewright.runtime.program import Label, Launch, Number, Program, View
from tunewright.runtime.signature import (
    ARRAY_TYPES,
    Guard,
    NumberGuard,
    ValueGuard,
    describe,
    guard_for,
)
from tunewright.support import settings
from tunewright.support.system import thread_count

if TYPE_CHECKING:
    from tunewright.backends.protocol import LoadedKernel, Memory

FIELDS = (
    "target interface arrays captured derive allocations kernels launches order tasks results "
    "finish written same routines"
)


class Variant:
    """Reading one checks it, and neither links nor runs any code."""

    def __init__(self, stored: Any, payloads: Payloads) -> None:
        fields(stored, "a variant", FIELDS)

        def each(name: str) -> list[Any]:
            return listed(stored[name], name)

        self.target = read_target(stored["target"])
        self.interface = read_interface(stored["interface"])
        leaves = self.interface.leaves
        arrays = [read_array(array, payloads) for array in each("arrays")]
        self._captured = tuple(
            arrays[natural(n, "captured", len(arrays))] for n in each("captured")
        )
        self._derive = read_formula(stored["derive"], len(leaves), arrays)
        self._derived_count = len(self._derive.outcome) if self._derive else 0
        self._allocations = tuple(map(read_layout, each("allocations")))
        is_dense = (span_of(layout) == (0, layout.size) for layout in self._allocations)
        require(all(is_dense), "an allocation is not dense")
        bound = [*leaves, *self._captured, *[DERIVED] * self._derived_count]
        slots = dict(enumerate([*bound, *self._allocations]))

        self._kernels = [read_kernel(k, self.target.backend, payloads) for k in each("kernels")]
        self._launches = [read_launch(launch, self._kernels, slots) for launch in each("launches")]
        self._order = [natural(n, "a launch's number", len(self._launches)) for n in each("order")]
        self._results = tuple(natural(n, "a result", len(slots)) for n in each("results"))
        require(all(n >= len(bound) for n in self._results), "a result is no allocation")
        self._joins = None
        if stored["tasks"] is not None:
            from tunewright.artifacts.tasks import read_joins

            kinds = (self._kernels[self._launches[n].kernel].format for n in self._order)
            temporaries = set(range(len(bound), len(slots))).difference(self._results)
            sizes = {slot: self._allocations[slot - len(bound)].size for slot in temporaries}
            self._joins = read_joins(stored["tasks"], [k == "object" for k in kinds], sizes)
        self._finish = read_formula(stored["finish"], len(leaves) + len(self._results), arrays)
        require(not self._finish or len(self._finish.outcome) == 1, "a call has one value")

        def array_slot(slot: Any) -> int:
            require(type(leaves[natural(slot, "a slot", len(leaves))]) is ArrayLeaf, "no array")
            return int(slot)

        self._written = tuple(map(array_slot, each("written")))
        pairs = (listed(pair, "same", 2) for pair in each("same"))
        self._same = {array_slot(slot): array_slot(first) for slot, first in pairs}
        self._routines = [bytes(payload_in(payloads, name)) for name in each("routines")]
        self._loaded: dict[str, tuple[list[LoadedKernel], tuple[Any, ...], Memory | None]] = {}

    def check(self, leaves: Sequence[Any]) -> None:
        """Raises Mismatch unless it serves the call."""
        self.interface.check(leaves)
        if problem := self._write_problem(leaves):
            raise Mismatch(problem)
        if self._derive and (objection := self._derive.objection(*leaves)):
            raise Mismatch(self._in_words(*objection))
        values = [
            *leaves,
            *self._captured,
            *((self._derive and self._derive.derive(*leaves)) or ()),
        ]
        for launch in self._launches:
            for slot, dtype in (each for each in launch.arguments if type(each) is Number):
                if convert(values[slot], dtype) is None:
                    raise Mismatch(f"the number {values[slot]} does not fit {dtype}")

    def _write_problem(self, leaves: Sequence[Any]) -> str | None:
        names, same = [leaf.name for leaf in self.interface.leaves], self._same
        for slot, first in same.items():
            if _view_of(leaves[slot]) != _view_of(leaves[first]):
                return f"{names[slot]} must be {names[first]} itself, as it was at the export"
        for slot in self._written:
            if not is_writable(leaves[slot]):
                return f"{names[slot]} is written, and is read-only"
            if may_overlap_itself(leaves[slot]):
                return f"{names[slot]} is written, and its elements overlap"
            for other in self._others(slot, leaves):
                if may_overlap(leaves[slot], leaves[other]):
                    return f"{names[slot]} is written, and overlaps {names[other]}"
        return None

    def _others(self, slot: int, leaves: Sequence[Any]) -> list[int]:
        arrays = (n for n, leaf in enumerate(leaves) if type(leaf) in ARRAY_TYPES)
        return [n for n in arrays if self._same.get(n, n) != self._same.get(slot, slot)]

    def _in_words(self, step: Any, operands: Any, outcome: Any) -> str:
        if isinstance(outcome, Exception):
            return f"its numbers raise {type(outcome).__name__}: {outcome}"
        if step.function is host_ops.can_write and type(step.operands[0]) is Given:
            problem = "overlaps another array" if is_writable(operands[0]) else "is read-only"
            name = self.interface.leaves[step.operands[0].position].name
            return f"{name} is written, and {problem}"
        shown = (describe([x]) if type(x) in ARRAY_TYPES else repr(x) for x in operands)
        return (
            f"it was traced where {name_of(step.function)}({', '.join(shown)}) would be "
            f"{step.expected.example!r}, and that is now {outcome!r}"
        )

    def program(self, leaves: Sequence[Any], device: str) -> Program:
        """For calls with the very layouts of these leaves, which have passed `check`."""
        if device not in self._loaded:
            self._loaded[device] = self._load(device)
        kernels, captured, memory = self._loaded[device]
        watch, available = settings.watch(), thread_count()

        def launch(stored: StoredLaunch) -> Launch:
            kernel = self._kernels[stored.kernel]
            threads = stored.threads or available
            arguments = (
                View(each.slot, (x := leaves[each.slot]).dtype, 0, x.shape, x.strides)
                if type(each) is Whole
                else each
                for each in stored.arguments
            )
            return Launch(
                kernels[stored.kernel],
                tuple(arguments),
                threads if memory else min(threads, available),
                stored.estimated_ns * self._growth(leaves),
                memory=memory,
                stores=kernel.stores,
                label=Label(kernel.name, device),
            )

        launches = [*map(launch, self._launches)]
        derive: Any = self._derive and self._derive.derive
        # The native test takes arrays that lie between one another for overlapping.
        pairs = ((slot, other) for slot in self._written for other in self._others(slot, leaves))
        interleaves = any(spans_meet(leaves[slot], leaves[other]) for slot, other in pairs)
        program = Program(
            tuple(map(_guard, self.interface.leaves, leaves)),
            (watch,),
            captured,
            self._derive_if_apart if interleaves else derive,
            self._derived_count,
            self._allocations,
            tuple(launches[number] for number in self._order),
            self._results,
            self._finish.finish if self._finish else None,
            written=() if interleaves else self._written,
            same={} if interleaves else self._same,
            ranges={
                Number(slot, INT64): range(-(2**63), leaf.most + 1)
                for slot, leaf in enumerate(self.interface.leaves)
                if type(leaf) is NumberLeaf and leaf.most is not None
            },
            memory=memory,
        )
        if self._joins and self._joins.threads == available:
            from tunewright.runtime.tasks.launch import joined

            return joined(program, self._joins.graphs)
        return program

    def _growth(self, leaves: Sequence[Any]) -> float:
        """Estimates decide whether a launch lets the GIL go."""
        pairs = zip(self.interface.leaves, leaves, strict=True)
        ratios = (x.size / max(leaf.planned, 1) for leaf, x in pairs if type(leaf) is ArrayLeaf)
        return float(max([1.0, *ratios]))

    def _derive_if_apart(self, *leaves: Any) -> tuple[Any, ...] | None:
        if self._write_problem(leaves):
            return None
        return self._derive.derive(*leaves) if self._derive else ()

    def _load(self, device: str) -> tuple[list[LoadedKernel], tuple[Any, ...], Memory | None]:
        kernels = [kernel.load(device) for kernel in self._kernels]
        if device == "cpu":
            for routines in self._routines:
                offer_routines(routines)
            if is_offered([on_interrupt], quick=True):
                load_handler()
            return kernels, self._captured, None
        from tunewright.runtime.residence.placement import memory_of
        from tunewright.runtime.residence.staging import upload

        memory = memory_of(device)
        return kernels, tuple(upload(memory, a, a.strides) for a in self._captured), memory


def _guard(leaf: Any, value: Any) -> Guard:
    if type(leaf) is ArrayLeaf:
        return guard_for(value)
    return ValueGuard(leaf.value) if type(leaf) is ValueLeaf else NumberGuard(leaf.type)


def _view_of(array: Any) -> tuple[Any, ...]:
    steps = [
        stride for extent, stride in zip(array.shape, array.strides, strict=True) if extent > 1
    ]
    return address_of(array), array.dtype, array.shape, steps
