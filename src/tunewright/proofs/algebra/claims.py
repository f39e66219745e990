"""Proves that two expressions are equal for every value, or finds values where they differ."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import z3

from tunewright.proofs.algebra.meanings import Node, Translator, operands_first
from tunewright.proofs.algebra.terms import NoMeaning, Term, number_of, same, sort_of
from tunewright.proofs.algebra.trials import differ, evaluate, trials
from tunewright.proofs.solver import Status, Verdict, decide

# All terms live in z3's main context, which only one thread may use at a time.
_LOCK = threading.Lock()
_FIRST_TRY_SECONDS = 0.05


@dataclass(frozen=True)
class Finding:
    status: Status
    values: Mapping[str, Any] = field(default_factory=dict)
    """If refuted: each variable's value. NumPy has confirmed that the two sides differ there."""
    reason: str = ""
    """If refuted, the two results; if unknown, why."""

    def __str__(self) -> str:
        values = ", ".join(f"{name} = {value!s}" for name, value in self.values.items())
        return self.status + (values and f" at {values}") + (self.reason and f": {self.reason}")


def prove_equal(
    before: Node,
    after: Node,
    *,
    given: Node | None = None,
    signed_zeros: bool = True,
    seconds: float = 5.0,
) -> Finding:
    """Whether both have the same bits, wherever the bool `given` holds. All NaNs are alike.

    The variables are the `scalar` parameters, or a graph's `input` nodes, by their attributes.
    """
    if before.dtype != after.dtype:
        return Finding("refuted", reason=f"one side is {before.dtype}, the other {after.dtype}")
    with _LOCK:
        try:
            return _Claim(before, after, given, signed_zeros).settle(seconds)
        except NoMeaning as error:
            return Finding("unknown", reason=str(error))


def prove(claim: Term, seconds: float) -> Verdict:
    normal = _normal_form(claim)
    if z3.is_true(normal):
        return Verdict("proved")
    verdict = decide([z3.Not(normal)], min(seconds, _FIRST_TRY_SECONDS))
    if verdict.status != "unknown":
        return verdict
    # A new context costs more than most proofs, but there no earlier question can slow the search.
    verdict = decide([z3.Not(_normal_form(claim.translate(z3.Context())))], seconds)
    if verdict.status != "refuted":
        return verdict
    return Verdict("refuted", verdict.model.translate(claim.ctx))


def _normal_form(term: Term) -> Term:
    """Sorted sums of products settle the laws of a ring, for which no search of bits would end."""
    return z3.simplify(term, som=True, bv_sort_ac=True)


@dataclass(frozen=True)
class _Claim:
    before: Node
    after: Node
    given: Node | None
    signed_zeros: bool

    def settle(self, seconds: float) -> Finding:
        nodes = operands_first(filter(None, (self.before, self.after, self.given)))
        variables = [node for node in nodes if node.op in ("scalar", "input")]
        terms = {node: z3.Const(f"x{n}", sort_of(node.dtype)) for n, node in enumerate(variables)}
        translator = Translator()
        sides = (translator.term(side, terms) for side in (self.before, self.after))
        claim = same(*sides, signed_zeros=self.signed_zeros)
        if self.given:
            claim = z3.Implies(translator.term(self.given, terms), claim)
        if refutation := self._refutation(trials(variables)):
            return refutation
        verdict = prove(claim, seconds)
        if verdict.status != "refuted":
            return Finding(verdict.status, reason=verdict.reason)
        found = {
            node: number_of(verdict.model.eval(term, model_completion=True), node.dtype)[None]
            for node, term in terms.items()
        }
        # The solver may have chosen a result that is left open, or one of an op that it lacks.
        doubt = "it rests on a result that depends on the processor"
        if translator.opaque:
            doubt = f"the solver has no meaning for {', '.join(sorted(translator.opaque))}"
        return self._refutation(found) or Finding("unknown", reason=doubt)

    def _refutation(self, rows: Mapping[Node, Any]) -> Finding | None:
        """The first of these values at which NumPy gives two different results."""
        try:
            sides = evaluate(self.before, rows), evaluate(self.after, rows)
            applies = evaluate(self.given, rows) if self.given else True
        except ValueError:  # NumPy refuses negative powers of integers.
            return None
        left, right, applies = np.broadcast_arrays(*np.atleast_1d(*sides), applies)
        wrong = applies & differ(left, right, signed_zeros=self.signed_zeros)
        if not wrong.any():
            return None
        at = wrong.argmax()
        values = {str(node.attribute): row[at] for node, row in rows.items()}
        return Finding(
            "refuted", dict(sorted(values.items())), f"{left[at]!s} is not {right[at]!s}"
        )
