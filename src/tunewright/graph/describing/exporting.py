"""Hands a call's plan over to be written as an artifact."""

from __future__ import annotations

import inspect
from typing import Any

from tunewright.artifacts import formulas
from tunewright.artifacts.export import Draft
from tunewright.artifacts.interface import (
    ArrayLeaf,
    Branch,
    Interface,
    Leaf,
    NumberLeaf,
    ValueLeaf,
    argument_names,
)
from tunewright.artifacts.tasks import Joins
from tunewright.artifacts.values import TYPE_NAMES
from tunewright.graph import fallback
from tunewright.graph.call import Call
from tunewright.graph.fallback import Refusal
from tunewright.graph.tracing.results import c_order
from tunewright.graph.variant import Variant
from tunewright.language.signature import class_of_count
from tunewright.runtime.formula import Expected, Formula, Step, formula_of
from tunewright.runtime.program import KernelCall
from tunewright.runtime.signature import Guard, NumberGuard, ValueGuard
from tunewright.support.errors import ArtifactError


def draft_of(variant: Variant | Refusal, call: Call) -> Draft:
    """It is of the compiled plan, also where plain NumPy was measured to be faster."""
    if isinstance(variant, Refusal):
        raise ArtifactError(f"it needs Python: {variant.fallback}")
    spec, trace = variant.spec, variant.trace
    if spec.has_host_steps:
        reasons = "; ".join(map(str, fallback.host_fallbacks(trace)))
        unnamed = "a check of an array's values, or a copy for a kernel on another device"
        raise ArtifactError(f"a step of it runs in NumPy: {reasons or unnamed}")
    calls: dict[int, KernelCall] = {}
    selected = spec.selected  # Read once, as another thread may be tuning.
    for choices, candidate, uses in zip(spec.choices, selected, spec.uses, strict=True):
        calls |= {number: choices.call(candidate, spec.steps[number].arguments) for number in uses}
    captured = range(len(trace.guards), len(trace.guards) + len(trace.captured))
    if changed := [
        slot for each in calls.values() for slot in each.written_slots if slot in captured
    ]:
        raise ArtifactError(f"it changes {trace.names[changed[0]]}; pass that as an argument")
    graphs = spec.task_graphs(selected)
    return Draft(
        _interface(call, trace.guards),
        spec.backend,
        trace.captured,
        [calls[number] for number in sorted(calls)],
        _portable(trace.derive),
        spec.allocations,
        spec.results,
        _portable(trace.finish),
        joins=Joins(spec.backend.threads, graphs) if graphs else None,
    )


def _interface(call: Call, guards: tuple[Guard, ...]) -> Interface:
    try:
        parameters = list(
            inspect.signature(call.function, follow_wrapped=False).parameters.values()
        )
    except ValueError:  # Some functions written in C do not tell.
        parameters = []
    positional = tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
    structure: Any = call.structure
    keywords, children = structure or ((), (None,) * len(call.leaves))
    names = [*argument_names(positional, len(children) - len(keywords)), *keywords]
    leaves = map(_leaf, (name for name, _ in call.named()), guards, call.leaves)
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    defaults = {p.name: p.default for p in parameters if p.name in names and _is_plain(p.default)}
    return Interface(
        positional,
        dict(zip(names, map(_branch, children), strict=True)),
        tuple(leaves),
        defaults,
        tuple(name for name in keywords if name not in named),
    )


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (str, *TYPE_NAMES)


def _branch(child: Any) -> Branch | None:
    if child is None:
        return None
    kind, keys, children = child
    name = kind.__name__ if kind in (tuple, list, dict) else "named_tuple"
    return Branch(name, keys or getattr(kind, "_fields", ()), tuple(map(_branch, children)))


def _leaf(name: str, guard: Guard, value: Any) -> Leaf:
    if isinstance(guard, NumberGuard):
        return NumberLeaf(name, guard.type)
    if isinstance(guard, ValueGuard):
        return ValueLeaf(name, guard.value)
    unlimited = (None,) * len(guard.shape)
    return ArrayLeaf(name, guard.dtype, guard.shape, guard.strides, unlimited, None, value.size)


def _portable(method: Any) -> Formula | None:
    """The formula without the steps whose meaning belongs to this release's compiler."""

    def step(each: Step) -> Step:
        if each.function is class_of_count and each.expected:
            counts = each.expected.example
            return Step(
                formulas.within, (*each.operands, counts[0], counts[-1]), Expected(True, True)
            )
        return each._replace(function=formulas.c_order) if each.function is c_order else each

    formula = formula_of(method)
    return formula and Formula([*map(step, formula.steps)], formula.outcome)
