"""Decides by contracts which optimisations a plan may use, and keeps account of those asked for."""

from __future__ import annotations

from tunewright.ir.contracts import Domain, Optimisation
from tunewright.ir.domains import UP_TO_ROUNDING, domain_of
from tunewright.ir.dtypes import DType
from tunewright.support.obligations import Obligation


class Ledger:
    """A question costs a look-up. Obligations are put in words only if somebody reads them."""

    def __init__(self) -> None:
        self._answers: dict[tuple[object, ...], bool] = {}
        self._asked: list[tuple[Optimisation, Domain, str]] = []
        self._rewrites: dict[tuple[str, DType], bool] = {}

    def permits(self, optimisation: Optimisation, over: DType | Domain, op: str = "") -> bool:
        key = optimisation.name, type(over), over, op
        if (answer := self._answers.get(key)) is None:
            domain = over if isinstance(over, Domain) else domain_of(over)
            answer = self._answers[key] = optimisation.applies(domain, op)
            self._asked.append((optimisation, domain, op))
        return answer

    def rewrote(self, optimisation: Optimisation, dtype: DType, *, is_proved: bool) -> None:
        self._rewrites[optimisation.name, dtype] = is_proved

    def obligations(self) -> list[Obligation]:
        found = [each for question in self._asked for each in obligations_of(*question)]
        for (source, dtype), is_proved in self._rewrites.items():
            manner = "" if is_proved or dtype.kind != "f" else f", {UP_TO_ROUNDING}"
            claim = f"the rule keeps the result on {domain_of(dtype).name}{manner}"
            found.append(Obligation(claim, source, "required", "proved" if is_proved else "tested"))
        return found


def obligations_of(optimisation: Optimisation, domain: Domain, op: str = "") -> list[Obligation]:
    """If it is blocked, only those that block it."""
    own = optimisation.obligations(domain, op)
    return [each for each in own if each.blocks] or list(own)
