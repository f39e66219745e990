"""The ratios that are drawn from the measurements. None is a ratio with a side missing."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from benchmarks.functions.contestants import CONTESTANTS
from benchmarks.functions.race import Outcome
from benchmarks.functions.workloads import GROUPS
from benchmarks.harness.entries import Entry
from benchmarks.harness.tables import quotient
from tunewright.backends.cpu.ceiling import Ceiling

Scores = dict[str, float | None]

_AVERAGED = ("untuned", "tuned", "untuned_over_tuned")


def entry(outcome: Outcome, contestant: str) -> Entry:
    return outcome.entries.get(contestant, Entry())


def scores(outcome: Outcome, ceiling: Ceiling | None) -> Scores:
    seconds = {name: entry(outcome, name).median_s for name in CONTESTANTS}
    peers = [seconds[name] for name, c in CONTESTANTS.items() if c.role == "peer" and seconds[name]]
    fastest = min(peers, default=None)
    least = ceiling and ceiling.least_seconds(outcome.workload.flops, outcome.data_bytes)
    return {
        "untuned": quotient(fastest, seconds["untuned"]),
        "tuned": quotient(fastest, seconds["tuned"]),
        "untuned_over_tuned": quotient(seconds["untuned"], seconds["tuned"]),
        "own_product_over_blas": quotient(seconds["numpy"], seconds["no-blas"]),
        "first_call_over_compile": quotient(
            entry(outcome, "compile").first_call_s, entry(outcome, "untuned").first_call_s
        ),
        "tuned_extra_memory": quotient(entry(outcome, "tuned").extra_bytes, outcome.data_bytes),
        "peer_share_of_ceiling": quotient(least, fastest),
        "tuned_share_of_ceiling": quotient(least, seconds["tuned"]),
    }


def geometric_means(outcomes: Sequence[Outcome]) -> dict[str, Scores]:
    """By group of workloads. A mean that lacks a workload would flatter, so it is not given."""
    by_name = {outcome.workload.name: scores(outcome, None) for outcome in outcomes}
    groups = {group: names for group, names in GROUPS.items() if set(names) <= set(by_name)}
    if len(by_name) > 1 and set(by_name) not in map(set, groups.values()):
        groups["chosen"] = list(by_name)
    return {
        group: {key: _mean([by_name[name][key] for name in names]) for key in _AVERAGED}
        for group, names in groups.items()
    }


def _mean(values: list[float | None]) -> float | None:
    return None if None in values else statistics.geometric_mean(values)
