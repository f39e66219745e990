"""Replays searches against an exhaustive table, whose samples supply the noise.

Every searcher only chooses what to try. The same race times its choices and names the winner.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from benchmarks.tuner.gemm import Row
from tunewright.tuning import Candidate, Verdict
from tunewright.tuning.guide import Guide
from tunewright.tuning.timing.race import Race

Times = dict[str, float]
Searcher = Callable[[Sequence[Candidate], int, Times], Iterator[Candidate]]
"""Takes the candidates, a seed, and a dict that has each choice's time before the next is due."""

_MOST_ASKS_PER_CANDIDATE = 5
FINISH_SECONDS = 2.0  # For the heats and the final. Trials are limited by their number.


def guided(candidates: Sequence[Candidate], seed: int, times: Times) -> Iterator[Candidate]:
    guide = Guide(candidates, seed)
    for candidate in guide:
        yield candidate
        guide.tell(candidate.name, times[candidate.name])


def guided_blindly(candidates: Sequence[Candidate], seed: int, times: Times) -> Iterator[Candidate]:
    return guided([each._replace(estimate=None) for each in candidates], seed, times)


def by_estimate(candidates: Sequence[Candidate], seed: int, times: Times) -> Iterator[Candidate]:
    return iter(sorted(at_random(candidates, seed, times), key=lambda each: each.estimate))


def at_random(candidates: Sequence[Candidate], seed: int, times: Times) -> Iterator[Candidate]:
    return iter(random.Random(seed).sample(candidates, len(candidates)))


def optuna_tpe(candidates: Sequence[Candidate], seed: int, times: Times) -> Iterator[Candidate]:
    """It sees each parameter's values in order, and a point that it repeats costs it no trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    axes = {n: sorted({c.parameters[n] for c in candidates}) for n in candidates[0].parameters}
    at = {tuple(each.parameters.values()): each for each in candidates}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(_MOST_ASKS_PER_CANDIDATE * len(candidates)):
        trial = study.ask()
        point = tuple(axis[trial.suggest_int(n, 0, len(axis) - 1)] for n, axis in axes.items())
        if at[point].name not in times:
            yield at[point]
        study.tell(trial, math.log(times[at[point].name]))


def slowdown(rows: Sequence[Row], searcher: Searcher, trials: int, seed: int) -> float:
    """The true time of the search's winner, over that of the best row."""
    candidates = [
        Candidate(str(number), lambda: int, parameters=row.parameters, estimate=row.estimate_ns)
        for number, row in enumerate(rows)
    ]
    bench = _TableBench(rows, seed)
    race, times = Race(bench, lambda: bench.now, FINISH_SECONDS * 1e9), {}
    for candidate in islice(searcher(candidates, seed, times), trials):
        times[candidate.name] = race.enter(candidate).median_ns
        bench.now = 0
    race.finish()
    return rows[int(race.winner().name)].true_ns / min(row.true_ns for row in rows)


class _TableBench:
    def __init__(self, rows: Sequence[Row], seed: int) -> None:
        self._rows, self._dice = rows, random.Random(seed)
        self.now = 0

    def admit(self, candidate: Candidate) -> tuple[Verdict, float]:
        return Verdict(True), self.sample(candidate.name)

    def settle(self, name: str, patience_ns: float) -> bool:
        return True

    def sample(self, name: str) -> float:
        elapsed = self._dice.choice(self._rows[int(name)].samples_ns)
        self.now += elapsed
        return elapsed
