"""Keeps the record of each tuned plan, and reads from it what a call should run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from functools import cache
from typing import Any

from tunewright.backends.protocol import Backend
from tunewright.graph.strategies import NUMPY, POLICIES, Policy, Strategy
from tunewright.runtime.measuring.launch_tuning import environment
from tunewright.support.digest import digest, own_source
from tunewright.tuning import Benchmark, Tuner, TuningRecord
from tunewright.tuning.records import archive
from tunewright.tuning.records.surroundings import ANOTHER_RELEASE

TUNER_NAME = "tunewright.plan"
_tuner = Tuner(TUNER_NAME)


def lookup(key: str, backend: Backend) -> TuningRecord | None:
    record = _tuner.latest(key, backend=backend.name, environment=environment(backend))
    if record is None or not record.winner:
        return None
    if (reason := refusal(record)) and (bundle := archive.sole_bundle()):
        bundle.note_unfit(record, reason)
    return None if reason else record


def refusal(record: TuningRecord) -> str | None:
    """Why today's planner cannot follow the record. One from a bundle may have been edited."""
    if record.checksum != planner_id():
        return ANOTHER_RELEASE
    try:
        strategy, _ = strategy_of(record), left_untuned(record)
    except (KeyError, TypeError):
        return "it does not hold the policy of its winner"
    if strategy.name not in POLICIES:
        return f"there is no strategy {strategy.name}"
    flags = zip(vars(strategy.policy).values(), vars(Policy()).values(), strict=True)
    if any(type(flag) is not type(usual) for flag, usual in flags):
        return "its policy has a value of the wrong type"
    return None


def keep(record: TuningRecord) -> None:
    _tuner.keep(record)


@cache
def planner_id() -> str:
    """A hash of the policies, and of the source that turns them into kernels."""
    return digest(repr(POLICIES), *own_source("graph/planning"))


def details_of(strategy: Strategy, kernel_count: int) -> dict[str, Any]:
    return {"policy": asdict(strategy.policy), "kernels": kernel_count}


def strategy_of(record: TuningRecord) -> Strategy:
    """The best of the compiled strategies, with the policy that it was measured with."""
    best = _best_compiled(record)
    details: Any = best.details
    return Strategy(best.name, Policy(**details["policy"]))


def left_untuned(record: TuningRecord) -> frozenset[str]:
    """The keys of the kernels that its tuning left with their default."""
    details: Any = _best_compiled(record).details
    return frozenset(details.get("untuned", ()))


def leaving_untuned(record: TuningRecord, keys: Iterable[str]) -> TuningRecord:
    best = _best_compiled(record)
    amended = best._replace(details={**best.details, "untuned": sorted(keys)})
    return record._replace(benchmarks=tuple(amended if b is best else b for b in record.benchmarks))


def won_by_numpy(record: TuningRecord, median_ns: float, sample_count: int) -> TuningRecord:
    best = _best_compiled(record)
    plain = best._replace(
        name=NUMPY,
        reason="",
        median_ns=median_ns,
        sample_count=sample_count,
        largest_error=None,
        low_ns=None,
        high_ns=None,
        details={"beat": best.name},
    )
    compiled = without_numpy(record)
    return compiled._replace(selected=NUMPY, benchmarks=(*compiled.benchmarks, plain))


def without_numpy(record: TuningRecord) -> TuningRecord:
    """The record as it stands for a function that must run compiled."""
    benchmarks = tuple(each for each in record.benchmarks if each.name != NUMPY)
    return record._replace(selected=_best_compiled(record).name, benchmarks=benchmarks)


def _best_compiled(record: TuningRecord) -> Benchmark:
    named = {each.name: each for each in record.benchmarks}
    selected = named[record.selected]
    return named[str(selected.details["beat"])] if selected.name == NUMPY else selected
