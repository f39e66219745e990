"""A kernel made ready for one call's layouts: its variant, its candidate and its program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tunewright.backends.records import LaunchCandidate
from tunewright.ir.dtypes import INT64
from tunewright.language.arguments import aliases
from tunewright.language.launch import program_for
from tunewright.language.source import KernelSource
from tunewright.runtime.devices import backend_for, backend_to_compile_for
from tunewright.runtime.inspection import Inspection
from tunewright.runtime.measuring import reports
from tunewright.runtime.measuring.launch_tuning import backed_by
from tunewright.runtime.measuring.usage import CONFIRMING_BUDGET, in_trial
from tunewright.runtime.overlap import spans_meet
from tunewright.runtime.program import Label, Number, Program, View
from tunewright.runtime.residence.foreign import teller_of_writes
from tunewright.runtime.residence.placement import device_for
from tunewright.runtime.showing.outline import Outline, Stage
from tunewright.runtime.signature import ARRAY_TYPES, describe
from tunewright.support import settings
from tunewright.support.errors import CompileError, DeviceError, KernelFault
from tunewright.tuning import TuningRecord


class KernelCall:
    """It holds under the settings that were in force when it was made.

    Without a target, it is for the device that the kernel or its arrays name.
    """

    def __init__(self, source: KernelSource, values: Mapping[str, Any], target: str | None) -> None:
        self._source, self._values, self._settings = source, values, settings.watch()
        signature = source.signature(values)
        variant = source.variant(signature)
        self._written = variant.written
        given = {name: value for name, value in values.items() if type(value) in ARRAY_TYPES}
        self._arrays = given | variant.captured
        if target:
            backend = backend_to_compile_for(target)
        else:
            named = given.items(), variant.captured.items()
            backend = backend_for(device_for(source.name, source.device, *named))
        self._same = aliases(source.name, self._arrays, variant.written)
        if shared := self._same.keys() & variant.captured.keys():
            name = shared.pop()
            raise CompileError(
                f"{source.name} uses the global array {name} also as its argument "
                f"{self._same[name]}, and writes it; use one name for it"
            )
        if self._same:
            variant = source.variant(signature.with_aliases(self._same))
        self.choices = source.choices(variant, backend)
        self._record = None if settings.current().tune == "off" else self.choices.stored()

    @property
    def is_tuned(self) -> bool:
        return self.choices.is_final(self._record)

    @property
    def selected(self) -> LaunchCandidate:
        return self.choices.chosen(self._record)

    @property
    def _all(self) -> dict[str, Any]:
        """The arguments and the captured arrays, where the tuner can read them."""
        from tunewright.runtime.residence.home import brought_home

        values = {**self._values, **self._arrays}
        return dict(zip(values, brought_home(list(values.values())), strict=True))

    def program(self, arity: int) -> Program:
        """It takes the first so many arguments. The rest are defaults, and no arrays."""
        variant, items = self.choices.variant, list(self._values.items())
        given, defaults = dict(items[:arity]), dict(items[arity:])
        slots = {name: slot for slot, name in enumerate([*given, *variant.captured])}
        self._record = self.choices.loadable(self._record)
        bare = program_for(self.choices, self.selected, given, variant.captured, defaults)
        program = replace(
            bare,
            launches=(backed_by(bare.launches[0], self._record),),
            watches=(self._settings, *variant.watches),
            finish=teller_of_writes(a for n, a in variant.captured.items() if n in self._written),
            ranges={
                Number(slots[n], INT64): variant.counts[n] for n in variant.counts if n in given
            },
        )
        if self._interleaves():
            return replace(program, derive=self._exact_overlap_test())
        written = tuple(slots[name] for name in self._written)
        same = {slots[name]: slots[first] for name, first in self._same.items()}
        return replace(program, written=written, same=same)

    def inspection(self) -> Inspection:
        choices, values = self.choices, {**self._values, **self._arrays}
        values |= {name: values[of] for name, of in choices.variant.shadows.items()}
        call = choices.call(self.selected, tuple(values[name] for name in choices.operands))
        return Inspection(call.kernel.name, [call], by_hand=frozenset({0}))

    def _interleaves(self) -> bool:
        """Whether arrays lie between one another, which the native test takes for an overlap."""
        first = self.choices.variant.original
        return any(
            first(name) != first(other) and spans_meet(self._arrays[name], array)
            for name in self._written
            for other, array in self._arrays.items()
        )

    def _exact_overlap_test(self) -> Callable[..., tuple[()] | None]:
        # It must not keep this call's arrays alive.
        places = {name: slot for slot, name in enumerate(self._values) if name in self._arrays}
        captured, written, same = self.choices.variant.captured, self._written, self._same

        def test(*leaves: Any) -> tuple[()] | None:
            arrays = {name: leaves[slot] for name, slot in places.items()} | captured
            try:
                return () if aliases("", arrays, written) == same else None
            except CompileError:
                return None

        return test

    def tune(self, budget: float) -> TuningRecord:
        """If the kernel fails on these arguments, its own error is raised."""
        from tunewright.language.tuning import tune_kernel

        try:
            self._record = tune_kernel(self.choices, self._all, budget)
        except KernelFault as fault:
            raise fault.error from None
        name = self.choices.kernel.name
        return self._record._replace(name=name, description=describe(self._values.values()))

    def tune_if_possible(self) -> None:
        """The caller's own run follows whatever happens here, and raises the kernel's errors."""
        from tunewright.language.tuning import tune_kernel_or_warn, warn_untuned

        try:
            self._record = tune_kernel_or_warn(self.choices, self._all, settings.current().budget)
        except KernelFault:
            return
        except DeviceError as problem:  # There may be room for the call, but not for its copies.
            warn_untuned(problem)
            self._record = self.choices.decline(str(problem))

    def compare_candidates(self) -> None:
        from tunewright.language.tuning import compare_candidates

        compare_candidates(self.choices, self._all, settings.current().budget)

    def time(self, budget: float = CONFIRMING_BUDGET) -> float:
        """The selected candidate's median on copies, in nanoseconds."""
        from tunewright.language.tuning import time_kernel

        return time_kernel(self.choices, self.selected, self._all, budget)

    def report(self) -> None:
        if not reports.wanted() or in_trial() or self._record is None or not self.is_tuned:
            return
        name, signature = self.choices.kernel.name, describe(self._values.values())
        if reports.is_first((name, signature, self._record.key)):
            median = self.time(reports.BUDGET) if self._record.winner else None
            kernels = (reports.KernelReport("kernel", self._record),)
            outline = self._outline()
            reports.publish(
                reports.FunctionReport(name, signature, kernels, median, outline=outline)
            )

    def _outline(self) -> Outline:
        (call,), variant = self.inspection().calls, self.choices.variant
        operands: tuple[Any, ...] = call.arguments
        views = tuple(
            View(0, each.dtype, 0, each.shape, each.strides) if type(each) in ARRAY_TYPES else each
            for each in operands
        )
        stage = Stage(
            Label(call.kernel.name, call.backend.name, "kernel", self._source.lines()),
            self._record,
            reads=tuple(name for name in self._arrays if name in variant.read),
            writes=tuple(name for name in self._arrays if name in variant.written),
            choices=self.choices,
            call=call._replace(arguments=views),  # A report must keep no array alive.
        )
        return Outline(f"{call.backend.name}:{call.backend.target}", (stage,))
