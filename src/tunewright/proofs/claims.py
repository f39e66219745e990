"""A claim is the list of ways in which it could be false. The solver rules out each."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import z3

from tunewright.proofs.certificate import Finding
from tunewright.proofs.solver import Status, insist, smtlib
from tunewright.proofs.symbols import Symbols, is_opaque
from tunewright.proofs.terms import Formula, greatest, some

FORMAT = "Tunewright certificate, format 1"
DEPENDS_ON_DATA = "it depends on data, on floats, or on a value that a loop carries"
_SHRINKING_SECONDS = 1.0


class Case(NamedTuple):
    fault: str
    violation: Formula
    """It admits every real fault of this kind, and perhaps more."""
    shown: Mapping[str, Formula]
    realism: Callable[[], Iterable[Formula]] = tuple
    """What a solution must also meet to be a real fault."""


class Claim(NamedTuple):
    text: str
    cases: Sequence[Case]
    obstacle: str = ""
    """Why it cannot be put to the solver, if it cannot."""
    stands_alone: bool = False
    """It needs neither the kernel's sizes nor its preconditions."""


class Outcome(NamedTuple):
    status: Status
    counterexample: dict[str, int] | None = None
    reason: str = ""


def joined(claims: Iterable[Claim]) -> list[Claim]:
    """Claims that read alike become one, in which each case is once."""
    found: dict[str, Claim] = {}
    for claim in claims:
        known = found.get(claim.text, claim._replace(cases=()))
        cases, obstacle = [*known.cases, *claim.cases], known.obstacle or claim.obstacle
        found[claim.text] = known._replace(cases=cases, obstacle=obstacle)
    return [
        claim._replace(cases=list({case.violation.get_id(): case for case in claim.cases}.values()))
        for claim in found.values()
    ]


def discharge(claim: Claim, symbols: Symbols, kernel_id: str, seconds: float) -> Finding:
    assumed = [] if claim.stands_alone else symbols.assumptions()
    sizes = {symbols.names[v]: t.formula for v, t in symbols.sizes.items() if assumed}
    comments = [FORMAT, f"kernel: {kernel_id}", f"claim: {claim.text}"]
    comments += [f"given: {text}" for text in symbols.preconditions if assumed]
    comments += [f"{variable} is {name}" for name, variable in sizes.items()]
    if claim.obstacle:
        # No solver may take the file of an open claim for a proof.
        script = smtlib([z3.BoolVal(True)], [*comments, f"not encoded: {claim.obstacle}"])
        return Finding(claim.text, "unknown", None, claim.obstacle, kernel_id, script)
    outcome, deadline = Outcome("proved"), time.monotonic() + seconds
    for case in claim.cases:
        found = _settle(case, assumed, sizes, deadline)
        outcome = outcome if found.status == "proved" else found
        if found.status == "refuted":
            break
    violation = some(case.violation for case in claim.cases)
    script = smtlib([*assumed, violation], [*comments, "unsat means that the claim is proved"])
    return Finding(claim.text, *outcome, kernel_id, script)


def _settle(
    case: Case, assumed: list[Formula], sizes: Mapping[str, Formula], deadline: float
) -> Outcome:
    formulas = [*assumed, case.violation]
    verdict = insist(formulas, deadline - time.monotonic())
    if verdict.status == "refuted" and is_opaque(case.violation):
        return Outcome("unknown", reason=DEPENDS_ON_DATA)
    if verdict.status == "refuted" and (realism := list(case.realism())):
        if is_opaque(*realism):
            return Outcome("unknown", reason=DEPENDS_ON_DATA)
        formulas += realism
        verdict = insist(formulas, deadline - time.monotonic())
        if verdict.status == "proved":
            return Outcome("unknown", reason="no fault was found, but one could not be ruled out")
    if verdict.status == "refuted":
        model = _smallest(formulas, verdict.model, list((sizes or case.shown).values()))
        values = {name: _value(model, f) for name, f in {**sizes, **case.shown}.items()}
        return Outcome("refuted", values, case.fault)
    return Outcome(
        verdict.status, reason=verdict.reason and f"the solver gave up: {verdict.reason}"
    )


def _value(model: Any, formula: Formula) -> int:
    return int(model.eval(formula, model_completion=True).as_long())


def _smallest(formulas: list[Formula], model: Any, sizes: Sequence[Formula]) -> Any:
    """Sizes near one make the plainest example."""
    total = z3.Sum([z3.IntVal(0), *(greatest(size - 1, 2 - 2 * size) for size in sizes)])
    deadline, low = time.monotonic() + _SHRINKING_SECONDS, 0
    while low < (high := _value(model, total)) and time.monotonic() < deadline:
        bound = min((low + high) // 2, 4 * low + 4)
        verdict = insist([*formulas, total <= bound], deadline - time.monotonic())
        if verdict.status == "refuted":
            model = verdict.model
        else:
            low = bound + 1
    return model


def subscripts(name: str, indices: Sequence[Formula]) -> dict[str, Formula]:
    return {f"{name} index {n}": index for n, index in enumerate(indices)}
