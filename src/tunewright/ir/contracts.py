"""One vocabulary for what ops provide, and for what optimisations need of them.

A domain is a kind of number. It says which contracts each of its ops provides, and how we know.
An optimisation names its needs, and may be applied only in a domain that meets the required ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from tunewright.support.obligations import Evidence, Obligation, Severity


class Contract(Enum):
    """Each value completes a sentence that starts with an op's name."""

    ASSOCIATIVE = "is associative"
    COMMUTATIVE = "is commutative"
    DISTRIBUTIVE = "distributes over add"
    IDENTITY = "has an identity"
    IDEMPOTENT = "is idempotent"
    EXACT = "is exact"
    APPROXIMATE = "is approximate"
    DETERMINISTIC = "is deterministic"
    KEEPS_PRECISION = "keeps precision"
    """With a bound, it loses no more than that."""
    ADDS_VALUATIONS = "adds valuations"
    """So that the result is zero once they reach the precision."""
    ULTRAMETRIC = "keeps at least the smaller valuation"
    LOCAL = "is local"
    """An element of the result depends on the same element of each operand, and on no other."""


class Guarantee(NamedTuple):
    evidence: Evidence
    bound: str | None = None
    """How far from exactly it may hold, in words that follow the claim: "up to rounding"."""


Provisions = Mapping[tuple[str, Contract], Guarantee]


class Domain:
    """`name` completes "on ...": "floats", "residues modulo 7"."""

    def __init__(self, name: str, *provisions: Provisions) -> None:
        """Later provisions replace earlier ones."""
        self.name = name
        self.provisions = {key: given for each in provisions for key, given in each.items()}

    def __repr__(self) -> str:
        return f"<domain of {self.name}>"

    def guarantee(self, op: str, contract: Contract) -> Guarantee | None:
        return self.provisions.get((op, contract))


def provide(
    ops: str, contracts: Iterable[Contract], evidence: Evidence, bound: str | None = None
) -> Provisions:
    """Each of the ops, whose names spaces divide, provides each of the contracts."""
    given = Guarantee(evidence, bound)
    return {(op, contract): given for contract in contracts for op in ops.split()}


class Need(NamedTuple):
    op: str | None
    """None stands for the op to which the optimisation is applied."""
    contract: Contract
    severity: Severity = "required"
    exactly: bool = False
    """A guarantee with a bound will not do."""

    def met_by(self, domain: Domain, op: str) -> Guarantee | None:
        given = domain.guarantee(self.op or op, self.contract)
        return None if given is None or (self.exactly and given.bound) else given


class Optimisation(NamedTuple):
    """A rewrite, a strategy, a candidate, or a liberty that the planner or a pass takes."""

    name: str
    needs: tuple[Need, ...]

    def applies(self, domain: Domain, op: str = "") -> bool:
        return all(need.met_by(domain, op) for need in self.needs if need.severity == "required")

    def obligations(self, domain: Domain, op: str = "") -> tuple[Obligation, ...]:
        found = []
        for need in self.needs:
            given = need.met_by(domain, op)
            manner = "exactly" if need.exactly else given.bound if given else None
            words = need.op or op, need.contract.value, f"on {domain.name}"
            claim = " ".join(words) + (f", {manner}" if manner else "")
            found.append(Obligation(claim, self.name, need.severity, given and given.evidence))
        return tuple(found)


VALUATION_SKIP = Optimisation(
    "padic-valuation-skip",
    (
        Need("multiply", Contract.ADDS_VALUATIONS),
        Need("add", Contract.IDENTITY, exactly=True),
        Need("add", Contract.ASSOCIATIVE, exactly=True),
        Need("add", Contract.COMMUTATIVE, exactly=True),
    ),
)
"""Terms that vanish are left out, and the others are grouped by valuation."""
