"""`tw.verify`."""

from __future__ import annotations

import math
import threading
from typing import Any

from tunewright.proofs.certificate import Certificate
from tunewright.proofs.solver import require_z3

_solver_lock = threading.Lock()
"""z3's formulas live in one context, which threads may not share."""


def verify(
    function: Any, /, *args: Any, target: str | None = None, timeout: float = 10.0, **kwargs: Any
) -> Certificate:
    """Prove, for all sizes, claims about the code that a kernel or jit function runs for a call.

    Nothing is launched. A claim that takes the solver over `timeout` seconds is left unknown.
    """
    inspect = getattr(function, "_inspect", None)
    if inspect is None:
        raise TypeError(
            f"verify takes a tw.kernel or a tw.jit function, not {type(function).__name__}"
        )
    if not isinstance(target, str | None):
        raise TypeError("verify's target names a device; pass the function's own by position")
    if isinstance(timeout, bool) or not isinstance(timeout, int | float):
        raise TypeError(f"verify's timeout is a number of seconds, not {type(timeout).__name__}")
    if not 0 < timeout < math.inf:
        raise ValueError(f"verify's timeout must be a positive number of seconds, not {timeout}")
    require_z3()
    from tunewright.proofs.plans import prove_all

    inspection = inspect(*args, target=target, **kwargs)
    with _solver_lock:
        return prove_all(inspection, min(timeout, 1e6))
