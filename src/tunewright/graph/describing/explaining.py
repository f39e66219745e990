"""Describes a variant to its user: as a plan, and as the record of its tuning."""

from __future__ import annotations

from collections.abc import Iterator

from tunewright.graph import fallback
from tunewright.graph.describing.outlining import stages_of
from tunewright.graph.describing.plan import Plan, PlannedKernel, TraceSummary
from tunewright.graph.measuring import cost_model, plan_records
from tunewright.graph.measuring.estimates import nodes_of
from tunewright.graph.planning.ledger import obligations_of
from tunewright.graph.specialisation import Specialisation
from tunewright.graph.strategies import NUMPY
from tunewright.graph.variant import Variant
from tunewright.ir.domains import domain_of
from tunewright.ir.liberties import taken_in
from tunewright.runtime.showing.outline import Outline
from tunewright.support import settings
from tunewright.support.obligations import Obligation
from tunewright.tuning import TuningRecord


def plan_of(variant: Variant) -> Plan:
    benchmarks = variant.record.benchmarks if variant.record else ()
    count = sum(each.sample_count > 0 for each in benchmarks)
    if variant.runs_in_numpy:
        return Plan(variant.spec.name, NUMPY, (), (), TraceSummary(NUMPY, NUMPY, count, None))
    return _compiled_plan(variant, count)


def outline_of(variant: Variant) -> Outline:
    """It is of the compiled plan, also where plain NumPy was measured to be faster."""
    outline = _compiled_plan(variant, 0)._outline
    unused = "Calls run in plain NumPy, which was measured to be faster than this plan."
    return outline._replace(notes=(unused, *outline.notes)) if variant.runs_in_numpy else outline


def _compiled_plan(variant: Variant, count: int) -> Plan:
    spec, backend = variant.spec, variant.backend
    return Plan(
        spec.name,
        f"{backend.name}:{backend.target}",
        tuple(_planned_kernel(spec, number) for number in range(len(spec.choices))),
        fallback.host_fallbacks(variant.trace),
        TraceSummary(backend.name, spec.strategy.name, count, spec.strategy.policy),
        cost_model.estimate(spec.scores(), cost_model.corrections(backend)),
        tuple(str(graph) for _, graph in spec.task_graphs(spec.selected)),
        tuple(dict.fromkeys(_obligations(variant))),
        stages_of(spec),
    )


def _obligations(variant: Variant) -> Iterator[Obligation]:
    spec = variant.spec
    if strategy := variant.terms.blocked:
        nodes = nodes_of(variant.trace)
        for node in [node for node in nodes if node.op == "matmul"] or nodes[-1:]:
            yield from obligations_of(strategy, domain_of(node.dtype))
    yield from spec.ledger.obligations()
    for choices, candidate in zip(spec.choices, spec.selected, strict=True):
        definition = choices.kernel.definition
        liberties = list(taken_in(definition))
        if choices.backend.name == "cpu":
            from tunewright.backends.cpu.liberties import taken_on_cpu

            liberties += taken_on_cpu(definition, candidate.options)
        for optimisation, dtype, op in dict.fromkeys(liberties):
            yield from obligations_of(optimisation, domain_of(dtype), op)


def _planned_kernel(spec: Specialisation, number: int) -> PlannedKernel:
    choices, steps = spec.choices[number], [spec.steps[use] for use in spec.uses[number]]
    return PlannedKernel(
        steps[0].summary,
        spec.label(number).lines,
        tuple(spec.names[slot] for slot in steps[0].read),
        tuple(spec.names[slot] for slot in steps[0].written),
        choices.chosen(spec.records[number]),
        None if settings.current().tune == "off" else choices.refusal(),
        len(steps),
        choices,
    )


def record_of(variant: Variant, record: TuningRecord, description: str) -> TuningRecord:
    """The plan's record under the function's name, with those of its kernels."""
    spec = variant.spec
    pairs = zip(spec.choices, spec.records, strict=True)
    kernels = tuple(
        (own or choices.undecided("it was not tuned"))._replace(
            name=choices.kernel.name, description=""
        )
        for choices, own in pairs
    )
    if not variant.allows_numpy and record.benchmarks:
        record = plan_records.without_numpy(record)
    return record._replace(name=spec.name, description=description, kernels=kernels)
