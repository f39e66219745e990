"""The one door to z3, which is an extra."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from tunewright.support.errors import ConfigError

Status = Literal["proved", "refuted", "unknown"]
_FIRST_TRY_SECONDS = 0.15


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
    return _check(require_z3().Solver(ctx=violation[0].ctx), violation, seconds)


def _check(solver: Any, violation: Sequence[Any], seconds: float) -> Verdict:
    z3 = require_z3()
    solver.set(timeout=max(1, round(seconds * 1000)))
    solver.add(*violation)
    answer = solver.check()
    if answer == z3.unsat:
        return Verdict("proved")
    if answer == z3.sat:
        return Verdict("refuted", solver.model())
    return Verdict("unknown", reason=solver.reason_unknown())


def insist(violation: Sequence[Any], seconds: float) -> Verdict:
    """Like `decide`, for integer arithmetic. There a search that has gone astray seldom recovers,
    so it is started afresh, in other ways and with more time."""
    z3, deadline = require_z3(), time.monotonic() + seconds
    verdict = Verdict("unknown", reason="timeout")
    for attempt in count():
        left = min(deadline - time.monotonic(), _FIRST_TRY_SECONDS * 2 ** (attempt // 3))
        if verdict.status != "unknown" or left <= 0:
            break
        solver = (z3.Solver if attempt % 3 == 2 else z3.SimpleSolver)(ctx=violation[0].ctx)
        solver.set("random_seed", attempt, "arith.solver", 2 if attempt % 3 == 1 else 6)
        verdict = _check(solver, violation, left)
    return verdict if verdict.status != "unknown" else Verdict("unknown", reason="timeout")


def smtlib(violation: Sequence[Any], comments: Iterable[str] = ()) -> str:
    """An SMT-LIB script that is `unsat` just if the `violation` cannot happen."""
    solver = require_z3().Solver(ctx=violation[0].ctx)
    solver.add(*violation)
    return f"{commented(comments)}(set-logic ALL)\n{solver.sexpr()}(check-sat)\n"


def commented(lines: Iterable[str]) -> str:
    """Any text as SMT-LIB comments, which nothing in it can end early."""
    return "".join(f"; {line.encode('unicode_escape').decode()}\n" for line in lines)
