"""Strategies: named policies, whose flags tell the planner which optimisations it may use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tunewright.backends.protocol import Backend
from tunewright.ir.contracts import VALUATION_SKIP
from tunewright.support.errors import ConfigError


@dataclass(frozen=True)
class Policy:
    """Every policy gives a right plan. With no flag set, each op is a kernel of its own."""

    fuse_pointwise: bool = True
    """A pointwise op is computed inside the pointwise kernel that uses it."""
    fuse_reductions: bool = True
    """Reductions and products share a kernel with the ops before and after them."""
    share_passes: bool = True
    """Siblings over one input are computed in one pass."""
    chain_products: bool = True
    """A product, a row pipeline and a second product are one kernel."""
    recompute_up_to: int = 6
    """The most instructions for which an element is computed again, rather than stored."""
    split_borders: bool = True
    """Work on rolled, padded or joined arrays is split at the seams, so that none is built."""
    run_as_tasks: bool = False
    """On the CPU the whole plan is one launch, of tile-level tasks that are joined by counters."""


class Strategy(NamedTuple):
    """Tuning may have changed `recompute_up_to` from what the name stands for."""

    name: str
    policy: Policy


RECOMPUTE_LEVELS = (0, 6, 48)
"""The values of `recompute_up_to` that tuning tries on the fastest strategy."""

DEFAULT = "heuristic-baseline"
NUMPY = "numpy"
"""What a plan's strategy is called when plain NumPy has been measured to be faster."""

POLICIES = {
    "unfused-baseline": Policy(False, False, False, False, recompute_up_to=0, split_borders=False),
    "pointwise-fusion": Policy(fuse_reductions=False, share_passes=False, chain_products=False),
    DEFAULT: Policy(),
    "all-optimizations": Policy(recompute_up_to=48),
    "megakernel": Policy(run_as_tasks=True),
}
DEFAULT_STRATEGY = Strategy(DEFAULT, POLICIES[DEFAULT])
FOR_OTHER_DOMAINS = {VALUATION_SKIP.name: VALUATION_SKIP}
"""No dtype meets the needs of these strategies. The default runs instead, and its plan says why."""
_ALIASES = {"dense-baseline": "unfused-baseline", **dict.fromkeys(FOR_OTHER_DOMAINS, DEFAULT)}


def runs_as_tasks(policy: Policy, backend: Backend) -> bool:
    """Tasks wait for each other, which only the CPU's threads are sure to survive."""
    return policy.run_as_tasks and backend.name == "cpu"


def canonical_name(strategy: object) -> str:
    """The strategy's name in POLICIES."""
    if not isinstance(strategy, str) or _ALIASES.get(strategy, strategy) not in POLICIES:
        names = ", ".join([*POLICIES, *_ALIASES])
        raise ConfigError(f"there is no strategy {strategy!r}; choose from: {names}")
    return _ALIASES.get(strategy, strategy)
