"""The one door to z3, which is an extra."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tunewright.support.errors import ConfigError

Status = Literal["proved", "refuted", "unknown"]


def require_z3() -> Any:
    try:
        import z3
    except ImportError as error:
        raise ConfigError("proofs need the z3 solver: pip install 'tunewright[proofs]'") from error
    return z3


@dataclass(frozen=True)
class Verdict:
    status: Status
    model: Any = None
    """z3's model, if the claim is refuted."""
    reason: str = ""
    """Why the solver gave up, if it did."""


def decide(violation: Sequence[Any], seconds: float) -> Verdict:
    """Proves a claim by showing that the z3 formulas of its `violation` cannot all hold."""
    z3 = require_z3()
    solver = z3.Solver(ctx=violation[0].ctx)
    solver.set(timeout=max(1, round(seconds * 1000)))
    solver.add(*violation)
    answer = solver.check()
    if answer == z3.unsat:
        return Verdict("proved")
    if answer == z3.sat:
        return Verdict("refuted", solver.model())
    return Verdict("unknown", reason=solver.reason_unknown())


def smtlib(violation: Sequence[Any], comments: Iterable[str] = ()) -> str:
    """An SMT-LIB script that is `unsat` just if the `violation` cannot happen."""
    solver = require_z3().Solver(ctx=violation[0].ctx)
    solver.add(*violation)
    return f"{commented(comments)}(set-logic ALL)\n{solver.sexpr()}(check-sat)\n"


def commented(lines: Iterable[str]) -> str:
    """Any text as SMT-LIB comments, which nothing in it can end early."""
    return "".join(f"; {line.encode('unicode_escape').decode()}\n" for line in lines)
