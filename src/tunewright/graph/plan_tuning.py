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
from tunewright.ir.analysis import longest_reduction
from tunewright.runtime import reports
from tunewright.runtime.devices import backend_for
from tunewright.runtime.execute import bind, run_program
from tunewright.runtime.program import Number, Program, View
from tunewright.runtime.signature import guard_for
from tunewright.runtime.trial import Trial
from tunewright.support.errors import TuneError
from tunewright.tuning import TuningRecord, Verdict, check, median_ns
from tunewright.tuning.spread import Jitter

_MODEST_BYTES = 256 << 20
"""The largest temporary that plain NumPy may make, unless the job's own arrays are larger."""
_REDUCED_EXTENT = 200
_LEAST_BUDGET = 1e-3


class Mismatch(TuneError):
    """The compiled function does not give what the plain one gives."""


def tune_plan(spec: Specialisation, call: Call, budget: float) -> list[TuningRecord]:
    deadline = time.monotonic() + budget
    records = [choices.stored() for choices in spec.choices]
    if all(records):
        return list(filter(None, records))
    default = spec.program_with([choices.candidates[0] for choices in spec.choices])
    verdict = _check_default(spec, default, call)
    if not verdict.ok:
        raise Mismatch(f"the compiled {spec.name} differs from plain NumPy: {verdict.reason}")

    values = dict(enumerate(bind(default, call.leaves) or ()))
    shares = {
        c.kernel.id: c.candidates[0].score
        for c, r in zip(spec.choices, records, strict=True)
        if not r
    }
    found = []
    for number, (step, choices) in enumerate(zip(spec.steps, spec.choices, strict=True)):
        slots = list(
            dict.fromkeys([*step.read, *(a.slot for a in step.arguments if type(a) is Number)])
        )
        inputs = [values[slot] for slot in slots]
        prepare = partial(_alone, spec, default, number, slots, inputs)
        total = sum(shares.values()) or 1
        share = (deadline - time.monotonic()) * shares.pop(step.kernel.id, 0) / total
        reference = prepare(choices.candidates[0])
        found.append(choices.tune(prepare, reference, inputs, max(share, _LEAST_BUDGET)))
        if number + 1 < len(spec.steps):
            values.update(zip(step.written, reference(*inputs), strict=True))
            for slot in slots:
                if default.lifetimes.get(slot, (0, -1))[1] == number:
                    del values[slot]
    return found


def _alone(
    spec: Specialisation,
    whole: Program,
    number: int,
    slots: list[int],
    inputs: list[Any],
    candidate: LaunchCandidate,
) -> Trial:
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
    )
    return Trial(program)


def _numpy_is_affordable(spec: Specialisation) -> bool:
    nodes = topological_order(spec.trace.outputs)
    sizes = {node: node.size * node.dtype.itemsize for node in nodes if node.op not in VIEWS}
    own = sum(
        size for node, size in sizes.items() if not node.operands or node in spec.trace.outputs
    )
    return max(sizes.values(), default=0) <= max(_MODEST_BYTES, 2 * own)


def _check(
    spec: Specialisation, program: Program, reference: Callable[..., Any], call: Call
) -> Verdict:
    length = max((longest_reduction(step.kernel.definition.body) for step in spec.steps), default=1)
    run = call.over_arrays(lambda *leaves: run_program(program, leaves))

    def jittered(jitter: Jitter | None, *arrays: Any) -> Any:
        return call.over_arrays(partial(run_with_jitter, spec.trace, jitter))(*arrays)

    probes = jittered if _numpy_is_affordable(spec) else None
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
    return _check(spec, default, lambda *leaves: run_program(slow, leaves), call)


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


def report(spec: Specialisation, call: Call) -> reports.FunctionReport:
    """Times the tuned function beside the plain one."""
    pairs = zip(spec.steps, spec.records, strict=True)
    kernels = tuple(reports.KernelReport(step.summary, record) for step, record in pairs if record)
    trial = Trial(spec.program)
    trial.install(spec.program)
    tuned_ns = median_ns(call.over_arrays(trial), call.arrays)
    timed = reports.FunctionReport(spec.name, call.describe(), kernels, tuned_ns)
    if not _numpy_is_affordable(spec):
        return timed
    error = _check(spec, spec.program, call.plain, call).largest_error
    numpy_ns = median_ns(call.over_arrays(call.plain), call.arrays)
    return timed._replace(numpy_ns=numpy_ns, largest_error=error)
