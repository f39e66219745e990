"""Tunes each distinct kernel of a plan once, on the very values that its first launch gets."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from tunewright.backends.records import LaunchCandidate
from tunewright.graph.measuring.subject import Subject
from tunewright.graph.specialisation import Specialisation
from tunewright.ir.nodes import Store, Value, walk
from tunewright.language.tuning import tune_kernel_or_warn
from tunewright.runtime.execute import allocate, bind, resolve, run_launch
from tunewright.runtime.measuring.device_trial import Uploads
from tunewright.runtime.measuring.launch_tuning import Workload
from tunewright.runtime.measuring.trial import Trial, device_trial, spoil
from tunewright.runtime.program import Allocation, Launch, Number, Program, View
from tunewright.runtime.signature import guard_for
from tunewright.support.errors import TuneError
from tunewright.tuning import TuningRecord
from tunewright.tuning.checking.copies import Copies

_LEAST_BUDGET = 1e-3
_ALWAYS_TUNED = 4
"""So many of the dearest kernels are at least timed, even if the budget has been spent."""


def tune_kernels(
    spec: Specialisation, subject: Subject, records: Sequence[TuningRecord | None], deadline: float
) -> list[TuningRecord | None]:
    """Fills in the records that are missing, as far as there is time."""
    found = list(records)
    shares = {
        kernel: choices.candidates[0].score * spec.weight(kernel)
        for kernel, choices in enumerate(spec.choices)
        if not records[kernel]
    }
    dearest = sorted(shares, key=shares.__getitem__)[-_ALWAYS_TUNED:]
    stepper = _Walk(spec, subject)
    for kernel in list(shares):
        total, left = sum(shares.values()) or 1, deadline - time.monotonic()
        budget = left * shares.pop(kernel) / total
        if budget >= _LEAST_BUDGET or kernel in dearest:
            found[kernel] = stepper.tune(kernel, max(budget, _LEAST_BUDGET))
    return found


class _Walk:
    """Runs the plan on copies, as far as the step that is to be tuned."""

    def __init__(self, spec: Specialisation, subject: Subject) -> None:
        self._spec, self._description = spec, subject.description
        self._whole = subject.fitted(spec.program_with(spec.defaults))
        changes_arguments = min(self._whole.stored_slots, default=0) < self._whole.first_allocation
        leaves = subject.copied_leaves() if changes_arguments else subject.call.leaves
        self._values: Any = dict(enumerate(bind(self._whole, leaves) or ()))
        self._done = 0

    def tune(self, kernel: int, budget: float) -> TuningRecord:
        number = self._spec.uses[kernel][0]
        self._run_up_to(number)
        if (call := self._spec.steps[number].call) is None:
            return self._tune_fused(kernel, number, budget)
        self._allocate([*call.operands.values(), *self._whole.launches[number].arguments])
        operands = {name: resolve(each, self._values) for name, each in call.operands.items()}
        return tune_kernel_or_warn(call.choices, operands, budget)

    def _run_up_to(self, end: int) -> None:
        lifetimes = self._whole.lifetimes
        for number in range(self._done, end):
            launch = self._whole.launches[number]
            self._allocate(launch.arguments)
            run_launch(launch, self._values)
            for view in launch.arguments:
                if type(view) is View and lifetimes.get(view.slot, (0, -1))[1] == number:
                    self._values.pop(view.slot, None)
        self._done = end

    def _allocation(self, slot: int) -> Allocation:
        return self._whole.allocations[slot - self._whole.first_allocation]

    def _allocate(self, arguments: Sequence[Any]) -> None:
        for view in arguments:
            if type(view) is View and view.slot not in self._values:
                self._values[view.slot] = _blank(allocate(self._allocation(view.slot)))

    def _tune_fused(self, kernel: int, number: int, budget: float) -> TuningRecord:
        """Arrays that it fills are the trial's results. Any other that it writes is an argument."""
        choices, launch = self._spec.choices[kernel], self._whole.launches[number]
        fresh = {
            view.slot: self._allocation(view.slot)
            for view in launch.written
            if view.slot not in self._values and _fills(view, self._allocation(view.slot))
        }
        given = [
            a for a in launch.arguments if isinstance(a, View | Number) and a.slot not in fresh
        ]
        self._allocate(given)
        inputs = {argument.slot: self._values[argument.slot] for argument in given}
        for view in self._only_written(kernel, launch):
            if view.slot in inputs:  # From an earlier step or call, it may hold the answer.
                (inputs[view.slot],) = Copies((inputs[view.slot],), None).call.args
                _blank(resolve(view, cast(Any, inputs)))
        prepare = partial(self._alone, kernel, launch.arguments, inputs, fresh)
        reference = prepare(None, choices.candidates[0])
        workload = Workload(self._description, launch.arguments)
        try:
            arguments = list(inputs.values())
            return choices.tune(partial(prepare, Uploads()), reference, arguments, budget, workload)
        except TuneError as problem:  # The order of a scatter's sums can differ from run to run.
            return choices.decline(str(problem))

    def _only_written(self, kernel: int, launch: Launch) -> list[View]:
        """The views that it writes, in arrays of which it reads nothing."""
        definition = self._spec.choices[kernel].kernel.definition
        statements = list(walk(definition.body))
        read = {s.attribute for s in statements if isinstance(s, Value) and s.op == "load"}
        read |= {s.array for s in statements if isinstance(s, Store) and s.atomic}
        pairs = zip(definition.parameters, launch.arguments, strict=True)
        slots = {view.slot for parameter, view in pairs if parameter in read}
        return [view for view in launch.written if view.slot not in slots]

    def _alone(
        self,
        kernel: int,
        arguments: Sequence[Any],
        inputs: dict[int, Any],
        fresh: dict[int, Allocation],
        uploads: Uploads | None,
        candidate: LaunchCandidate,
    ) -> Callable[..., Any]:
        """One launch as a function from the inputs to a tuple of the fresh arrays."""
        renumbered = {slot: new for new, slot in enumerate([*inputs, *fresh])}
        own = tuple(
            each._replace(slot=renumbered[each.slot]) if isinstance(each, View | Number) else each
            for each in arguments
        )
        program = Program(
            guards=tuple(map(guard_for, inputs.values())),
            watches=(),
            captured=(),
            derive=None,
            derived_count=0,
            allocations=tuple(fresh.values()),
            launches=(self._spec.choices[kernel].launch(candidate, own),),
            results=tuple(renumbered[slot] for slot in fresh),
            finish=lambda *values: values[len(inputs) :],
            memory=self._whole.memory,
        )
        return device_trial(program, uploads) or Trial(program)


def _blank(array: Any) -> Any:
    if array.dtype.kind == "f":  # What is never written must not set the tolerance.
        array.fill(np.nan)
    else:
        spoil(array)
    return array


def _fills(view: View, allocation: Allocation) -> bool:
    return Allocation(view.dtype, view.shape, view.strides).size == allocation.size
