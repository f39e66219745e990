"""Says how two environments differ. Each is a list of facts, which a record joins with "; "."""

from __future__ import annotations

import re
from collections.abc import Sequence

ANOTHER_RELEASE = "made by another Tunewright"
_COMPILER_ID = re.compile("[0-9a-f]{64}")


def difference(then: Sequence[str], now: Sequence[str]) -> str | None:
    """The first thing that was otherwise when a record was made."""
    gone = [fact for fact in then if fact not in now]
    if any(map(_COMPILER_ID.fullmatch, gone)):
        return ANOTHER_RELEASE
    if gone:
        return f"made with {_briefly(gone[0], now)}"
    if added := [fact for fact in now if fact not in then]:
        return f"made without {_briefly(added[0], then)}"
    return None if list(then) == list(now) else "made in another environment"


def _briefly(fact: str, others: Sequence[str]) -> str:
    """Of a long list, such as a processor's features, a few items that the others lack."""
    if len(fact) <= 60:
        return fact
    known = set(re.split("[ ,]", " ".join(others)))
    own = [word for word in re.split("[ ,]", fact) if word not in known]
    return " ".join(own[:4])[:60] or f"{fact[:57]}..."
