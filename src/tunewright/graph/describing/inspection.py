"""Hands a call's launches over to the prover."""

from __future__ import annotations

from typing import Any

from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.variant import Variant
from tunewright.runtime.execute import resolve
from tunewright.runtime.inspection import Inspection
from tunewright.runtime.program import KernelCall, Number


def inspection_of(variant: Variant, call: Call) -> Inspection:
    """It is of the compiled plan, also where plain NumPy was measured to be faster."""
    spec, trace = variant.spec, variant.trace
    derived = trace.derive(*call.leaves) if trace.derive else ()
    values = [*call.leaves, *trace.captured, *(derived or ()), *spec.allocations]

    def known(argument: Any) -> Any:
        return resolve(argument, values) if type(argument) is Number else argument

    calls: dict[int, KernelCall] = {}
    for choices, candidate, uses in zip(spec.choices, spec.selected, spec.uses, strict=True):
        for number in uses:
            calls[number] = choices.call(candidate, tuple(map(known, spec.steps[number].arguments)))
    order = sorted(calls)
    return Inspection(
        spec.name,
        [calls[number] for number in order],
        frozenset(n for n, number in enumerate(order) if spec.steps[number].call),
        {slot: (spec.names.get(slot, "temporary"), value) for slot, value in enumerate(values)},
        tuple(map(str, fallback.host_fallbacks(trace))),
        spec.runs_as_tasks,
    )
