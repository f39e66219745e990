"""What must hold for an optimisation to be right, and how we know that it does."""

from __future__ import annotations

from typing import Literal, NamedTuple

Severity = Literal["required", "advisory"]
Evidence = Literal["proved", "checked at run time", "tested", "assumed"]


class Obligation(NamedTuple):
    claim: str
    source: str
    """The rewrite, strategy or candidate that needs it."""
    severity: Severity
    evidence: Evidence | None
    """None if the claim is not met."""

    @property
    def blocks(self) -> bool:
        return self.severity == "required" and self.evidence is None

    def __str__(self) -> str:
        return f"{self.source}: {self.claim} ({self.severity}; {self.evidence or 'not met'})"
