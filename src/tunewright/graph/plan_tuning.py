"""Tunes a function for one signature.

The untuned plan is first held against the plain function. Then each kernel's candidates are held
against its default, on the very values that the kernel gets in this call, and timed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.records import LaunchCandidate
from tunewright.graph.call import Call
from tunewright.graph.nodes import VIEWS, topological_order
from tunewright.graph.probing import run_with_jitter
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.tracing import Unsupported, trace
from tunewright.language.printing import on_trial
from tunewright.language.tuning import tune_kernel_or_warn
from tunewright.runtime import reports
from tunewright.runtime.device_trial import Uploads
from tunewright.runtime.devices import backend_for
from tunewright.runtime.execute import allocate, bind, resolve, run_launch, run_program
from tunewright.runtime.launch_tuning import BEING_TUNED, Workload, claim
from tunewright.runtime.program import Number, Program, View
from tunewright.runtime.signature import guard_for
from tunewright.runtime.trial import Trial, device_trial, run_spoilt
from tunewright.support.errors import DeviceError, KernelFault, TuneError
from tunewright.tuning import TuningRecord, Verdict, check, median_ns
from tunewright.tuning.copies import Copies
from tunewright.tuning.spread import Jitter
from tunewright.tuning.tuner import is_due

_MODEST_BYTES = 256 << 20
"""The largest temporary that plain NumPy may make, unless the job's own arrays are larger."""
_REDUCED_EXTENT = 200
_LEAST_BUDGET = 1e-3


class Mismatch(TuneError):
    """The compiled function does not give what the plain one gives."""


@on_trial()
def tune_plan(spec: Specialisation, call: Call, budget: float) -> list[TuningRecord]:
    stored = (choices.stored() for choices in spec.choices)
    records = [None if record and is_due(record) else record for record in stored]
    if all(records):
        return list(filter(None, records))
    with claim("plan", spec.choices) as granted:
        if granted:
            return _tune_steps(spec.at_home(), call.at_home(), records, time.monotonic() + budget)
    return [r or c.undecided(BEING_TUNED) for c, r in zip(spec.choices, records, strict=True)]


def _tune_steps(
    spec: Specialisation, call: Call, records: Sequence[TuningRecord | None], deadline: float
) -> list[TuningRecord]:
    default = spec.program_with([choices.candidates[0] for choices in spec.choices])
    leaves, launches = call.leaves, [step.call for step in spec.steps if step.call]
    if launches:
        # Kernels change arguments in place, and may fail in ways that are the caller's to see.
        leaves = call.over_arrays(lambda *given: given)(*Copies(call.arrays, None).call.args)
        _require_no_fault(default, call)
    if not any(each.choices.depends_on_order for each in launches):
        _require_match(spec, default, call)

    values = dict(enumerate(bind(default, leaves) or ()))
    shares = {
        c.kernel.id: c.candidates[0].score
        for c, r in zip(spec.choices, records, strict=True)
        if not r
    }
    found = []
    for number, step in enumerate(spec.steps):
        total = sum(shares.values()) or 1
        share = (deadline - time.monotonic()) * shares.pop(step.kernel.id, 0) / total
        share = max(share, _LEAST_BUDGET)
        if step.call:
            found.append(_tune_call(spec, default, number, values, share))
        else:
            found.append(_tune_fused(spec, default, number, values, share, call.describe()))
        for slot, (_, last) in default.lifetimes.items():
            if last == number:
                values.pop(slot, None)
    return found


def _runner(program: Program) -> Callable[..., Any]:
    return lambda *leaves: run_program(program, leaves)


def _require_match(spec: Specialisation, default: Program, call: Call) -> None:
    if not (verdict := _check_default(spec, default, call)).ok:
        raise Mismatch(f"the compiled {spec.name} differs from plain NumPy: {verdict.reason}")


def _require_no_fault(program: Program, call: Call) -> None:
    run = call.over_arrays(_runner(program))
    try:
        run(*Copies(call.arrays, None).call.args)
    except DeviceError:
        raise
    except Exception as problem:
        raise KernelFault(problem) from None


def _tune_fused(
    spec: Specialisation,
    whole: Program,
    number: int,
    values: dict[int, Any],
    budget: float,
    signature: str,
) -> TuningRecord:
    """Also adds what the step computes to the values, if another step follows."""
    step, choices = spec.steps[number], spec.choices[number]
    numbers = (argument.slot for argument in step.arguments if type(argument) is Number)
    slots = list(dict.fromkeys([*step.read, *numbers]))
    inputs = [values[slot] for slot in slots]
    prepare = partial(_alone, spec, whole, number, slots, inputs)
    reference = prepare(None, choices.candidates[0])
    workload = Workload(signature, step.arguments)
    record = choices.tune(partial(prepare, Uploads()), reference, inputs, budget, workload)
    if number + 1 < len(spec.steps):
        values.update(zip(step.written, reference(*inputs), strict=True))
    return record


def _tune_call(
    spec: Specialisation, whole: Program, number: int, values: dict[int, Any], budget: float
) -> TuningRecord:
    """As `_tune_fused`, for a step that calls a `@kernel`."""
    step, launch = spec.steps[number], whole.launches[number]
    assert step.call is not None
    for view in (*step.call.operands.values(), *launch.arguments):
        if isinstance(view, View) and view.slot not in values:
            values[view.slot] = allocate(whole.allocations[view.slot - whole.first_allocation])
    slots: Any = values
    operands = {name: resolve(each, slots) for name, each in step.call.operands.items()}
    record = tune_kernel_or_warn(step.call.choices, operands, budget)
    run_launch(launch, slots)
    return record


def _alone(
    spec: Specialisation,
    whole: Program,
    number: int,
    slots: list[int],
    inputs: list[Any],
    uploads: Uploads | None,
    candidate: LaunchCandidate,
) -> Callable[..., Any]:
    """One kernel as a function from what it reads to a tuple of what it writes."""
    step = spec.steps[number]
    renumbered = {slot: new for new, slot in enumerate([*slots, *step.written])}
    arguments = tuple(
        each._replace(slot=renumbered[each.slot]) if isinstance(each, View | Number) else each
        for each in step.arguments
    )
    program = Program(
        guards=tuple(map(guard_for, inputs)),
        watches=(),
        captured=(),
        derive=None,
        derived_count=0,
        allocations=tuple(
            whole.allocations[slot - whole.first_allocation] for slot in step.written
        ),
        launches=(spec.choices[number].launch(candidate, arguments),),
        results=tuple(renumbered[slot] for slot in step.written),
        finish=lambda *values: values[len(slots) :],
        memory=whole.memory,
    )
    return device_trial(program, uploads) or Trial(program)


def _numpy_is_affordable(spec: Specialisation) -> bool:
    if spec.trace.calls:  # There is no other way: cut arguments may send a kernel out of range.
        return True
    nodes = topological_order(spec.trace.outputs)
    sizes = {node: node.size * node.dtype.itemsize for node in nodes if node.op not in VIEWS}
    own = sum(
        size for node, size in sizes.items() if not node.operands or node in spec.trace.outputs
    )
    return max(sizes.values(), default=0) <= max(_MODEST_BYTES, 2 * own)


def _check(
    spec: Specialisation, program: Program, reference: Callable[..., Any], call: Call
) -> Verdict:
    length = max((choices.reduction_length for choices in spec.choices), default=1)
    run = call.over_arrays(partial(run_spoilt, program))

    def jittered(jitter: Jitter | None, *arrays: Any) -> Any:
        return call.over_arrays(partial(run_with_jitter, spec.trace, jitter))(*arrays)

    probes = jittered if _numpy_is_affordable(spec) and not spec.trace.calls else None
    return check(run, call.over_arrays(reference), call.arrays, None, length, probes)


def _check_default(spec: Specialisation, default: Program, call: Call) -> Verdict:
    if _numpy_is_affordable(spec):
        return _check(spec, default, call.plain, call)
    corner = slice(_REDUCED_EXTENT)
    leaves = [x[(corner,) * x.ndim + (...,)] if type(x) is np.ndarray else x for x in call.leaves]
    small = call._replace(leaves=leaves)
    try:
        reduced = Specialisation(
            spec.name, trace(call.function, leaves, call.structure), spec.backend
        )
    except (Unsupported, Exception):  # The function insists on its shapes.
        reduced = spec
    if _numpy_is_affordable(reduced):
        return _check(reduced, reduced.program, call.plain, small)
    slow = Specialisation(spec.name, spec.trace, backend_for("interpreter")).program
    return _check(spec, default, _runner(slow), call)


def whole_record(spec: Specialisation, call: Call, records: Sequence[TuningRecord]) -> TuningRecord:
    """The kernels' records as one. With several kernels, each name starts with the kernel's."""
    if len(records) == 1:
        return records[0]._replace(name=spec.name, description=call.describe())
    named = [(f"{step.kernel.name}: ", r) for step, r in zip(spec.steps, records, strict=True)]
    sources = {record.source for record in records}
    return TuningRecord(
        spec.name,
        key=" ".join(record.key for record in records),
        backend=spec.backend.name,
        declared="; ".join(prefix + record.declared for prefix, record in named),
        selected="; ".join(prefix + record.selected for prefix, record in named),
        source=max(sources, key=["cache", "measured", "declared"].index, default="declared"),
        benchmarks=tuple(b._replace(name=p + b.name) for p, r in named for b in r.benchmarks),
        description=call.describe(),
        seconds=sum(record.seconds for record in records),
        notes=tuple(prefix + note for prefix, record in named for note in record.notes),
    )


@on_trial()
def time_plan(spec: Specialisation, call: Call, budget: float) -> float:
    spec, call = spec.at_home(), call.at_home()
    if on_device := device_trial(spec.program, Uploads(), call.over_arrays(lambda *given: given)):
        return median_ns(on_device, call.arrays, None, budget)
    trial = Trial(spec.program)
    trial.install(spec.program)
    return median_ns(call.over_arrays(trial), call.arrays, None, budget)


@on_trial()
def compare_candidates(spec: Specialisation, call: Call) -> None:
    """Raises TuneError unless the function is right with each candidate of each kernel."""
    if any(step.call.choices.depends_on_order for step in spec.steps if step.call):
        return
    spec, call = spec.at_home(), call.at_home()
    defaults = [choices.candidates[0] for choices in spec.choices]
    default = spec.program_with(defaults)
    try:
        _require_no_fault(default, call)
    except KernelFault:
        return  # The caller's own run raises the kernel's error.
    reference: Callable[..., Any] = call.plain
    if not _numpy_is_affordable(spec):
        _require_match(spec, default, call)
        reference = _runner(default)

    def judge(number: int, candidate: LaunchCandidate) -> Verdict:
        program = spec.program_with([*defaults[:number], candidate, *defaults[number + 1 :]])
        return _check(spec, program, reference, call)

    for number, choices in enumerate(spec.choices):
        choices.require_agreement(partial(judge, number))


@on_trial()
def report(spec: Specialisation, call: Call) -> reports.FunctionReport:
    """Times the tuned function beside the plain one."""
    spec, call = spec.at_home(), call.at_home()
    pairs = zip(spec.steps, spec.records, strict=True)
    kernels = tuple(reports.KernelReport(step.summary, record) for step, record in pairs if record)
    tuned_ns = time_plan(spec, call, reports.BUDGET)
    timed = reports.FunctionReport(spec.name, call.describe(), kernels, tuned_ns)
    if not _numpy_is_affordable(spec):
        return timed
    error = _check(spec, spec.program, call.plain, call).largest_error
    numpy_ns = median_ns(call.over_arrays(call.plain), call.arrays, None, reports.BUDGET)
    return timed._replace(numpy_ns=numpy_ns, largest_error=error)
