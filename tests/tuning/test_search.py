"""The race, the measuring options and the guided search, on a clock that only candidates move."""

import math
import random
from collections import Counter
from itertools import chain, islice, product, repeat

import numpy as np
import pytest

from tunewright.support.errors import ConfigError
from tunewright.tuning import Candidate, TuningRecord
from tunewright.tuning.guide import Guide
from tunewright.tuning.options import Measuring
from tunewright.tuning.search import search
from tunewright.tuning.timing.quiet import Quiet
from tunewright.tuning.timing.workbench import make_workbench

MS = 1_000_000


class World:
    def __init__(self):
        self.now = 0
        self.calls = Counter()

    def clock(self):
        return self.now

    def candidate(self, name, *costs, body=np.negative, prepare_ms=0, **fields):
        """Its calls take these milliseconds in turn, and then the last again and again."""
        costs = chain(costs, repeat(costs[-1]))

        def run(x):
            self.calls[name] += 1
            cost = next(costs)
            self.now += int(MS * (cost() if callable(cost) else cost))
            return body(x)

        def prepare():
            self.now += prepare_ms * MS
            return run

        return Candidate(name, prepare, **fields)

    def search(self, candidates, budget=2.0, reference_ms=5, body=np.negative, **options):
        reference = self.candidate("reference", reference_ms, body=body).prepare()
        measuring = Measuring(**options)
        self.bench = make_workbench(reference, (np.arange(4.0),), None, 1, self.clock, measuring)
        self.bench._quiet = getattr(self, "quiet", Quiet(running=set))
        blank = TuningRecord("f", "key", "cpu", candidates[0].name, "", "declared")
        return search(blank, candidates, None, self.bench, budget, self.clock, measuring)[0]


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize("runs", [(3, 177), (177,), (150, 177), (3, 3, 177), (12, 177)])
@pytest.mark.parametrize("budget", [1.0, 2.0])
def test_a_stall_does_not_cost_the_default_its_place(world, runs, budget):
    candidates = [world.candidate("default", *runs, 3), world.candidate("rival", 4)]
    record = world.search(candidates, budget)
    assert (record.selected, record.winner.median_ns, record.winner.reason) == (
        "default",
        3 * MS,
        "",
    )


@pytest.mark.parametrize("runs", [(3, 177), (177,), (20, 177)])
def test_a_stall_does_not_drop_a_rival(world, runs):
    others = [world.candidate(name, 4) for name in "abcde"]
    assert world.search([*others, world.candidate("best", *runs, 3)], 1.5).selected == "best"


def test_a_slow_default_is_still_dropped(world):
    record = world.search([world.candidate("default", 150), world.candidate("rival", 3)])
    assert record.selected == "rival" and world.calls["default"] == 3


def test_a_lead_within_the_noise_gets_more_rounds():
    def outcome(seed):
        world, dice = World(), random.Random(seed)
        default = world.candidate("default", lambda: dice.uniform(1, 1.4) * 1.06)
        rival = world.candidate("rival", lambda: dice.uniform(1, 1.4))
        return world.search([default, rival]).selected

    assert [outcome(seed) for seed in range(20)].count("rival") >= 19


def test_spinning_threads_are_kept_out_of_a_rivals_samples(world):
    spin_end = 0

    def blas(x):
        nonlocal spin_end
        spin_end = world.now + 100 * MS
        return -x

    def sleep(seconds):
        world.now += int(seconds * 1e9)

    def running():
        return {7} if world.now < spin_end else set()

    world.quiet = Quiet(running, sleep, lambda: world.now / 1e9)
    ours = world.candidate("ours", lambda: 8 if running() else 2)
    record = world.search([world.candidate("blas", 2.3, body=blas), ours], body=blas)
    assert (record.selected, record.winner.median_ns) == ("ours", 2 * MS)
    assert record.seconds <= 2


def test_a_thread_with_work_of_its_own_is_waited_for_once():
    slept = []
    quiet = Quiet(lambda: {7}, slept.append, lambda: sum(slept))
    assert not quiet.wait("a", 0.01) and len(slept) == 1
    assert quiet.wait("a", 1.0) and quiet.wait("b", 1.0)
    assert sum(slept) == pytest.approx(0.3, abs=0.01)


def test_a_thread_that_soon_stops_is_waited_for_even_in_a_hurry():
    slept = []
    assert Quiet(lambda: set() if slept else {7}, slept.append, lambda: sum(slept)).wait("a", 0.01)


@pytest.mark.parametrize(("reference_ms", "most_runs"), [(100, 6), (400, 2)])
def test_the_budget_limits_what_a_wrong_candidate_costs(world, reference_ms, most_runs):
    candidates = [world.candidate("right", 3), world.candidate("wrong", 1, body=np.positive)]
    record = world.search(candidates, reference_ms=reference_ms)
    assert record.benchmarks[1].status == "wrong" and "no time" in record.benchmarks[1].reason
    assert world.calls["reference"] <= most_runs and record.seconds <= 2


@pytest.mark.parametrize("samples", [1, 2, 7, 60])
def test_finalists_get_the_samples_asked_for(world, samples):
    record = world.search([world.candidate("a", 2.4), world.candidate("b", 2)], samples=samples)
    assert [each.sample_count for each in record.benchmarks] == [samples] * 2
    assert record.selected == "b"


def test_warm_up_calls_are_not_timed(world):
    def candidates():
        return [world.candidate("steady", 2), world.candidate("late", *[9] * 21, 1)]

    assert world.search(candidates()).selected == "steady"
    assert world.search(candidates(), warmup=20).selected == "late"
    assert world.search(candidates(), 0.5, warmup=10**9).seconds <= 0.5


@pytest.mark.parametrize(
    "bad",
    [
        {"warmup": -1},
        {"samples": 0},
        {"samples": 2.5},
        {"samples": True},
        {"sync": "gpu"},
        {"isolate": "yes"},
        {"timeout": 1},
        {"timeout": math.nan, "isolate": True},
        {"seed": -1},
    ],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(ConfigError, match=f"^{next(iter(bad))} "):
        Measuring(**bad)


def bowl(a, b, c):
    return 1 + ((a - 6) ** 2 + (b - 3) ** 2 + (c - 7) ** 2) / 15


def ridge(a, b, c):
    return 1 + (a + b - 11) ** 2 / 8 + (a - 7) ** 2 / 40 + abs(c - 2) / 10


def cliff(a, b, c):
    return math.inf if a + b > 13 else 1 + (13 - a - b) / 9 + abs(a - 8) / 20 + c % 2 / 3


def points(size=10, estimate=lambda *_: None):
    return [
        Candidate(
            str(at), int, parameters=dict(zip("abc", at, strict=True)), estimate=estimate(*at)
        )
        for at in product(range(size), repeat=3)
    ]


def walk(candidates, landscape, trials, seed=0):
    guide, dice, seen = Guide(candidates, seed), random.Random(seed), {}
    for each in islice(guide, trials):
        assert each.name not in seen
        seen[each.name] = landscape(**each.parameters)
        guide.tell(each.name, seen[each.name] * (1 + dice.expovariate(30)))
    return seen


@pytest.mark.parametrize("landscape", [bowl, ridge, cliff])
@pytest.mark.parametrize("estimate", [lambda *_: None, lambda *at: -bowl(*at)])
def test_a_tenth_of_the_trials_finds_the_best_even_with_a_misleading_model(landscape, estimate):
    candidates = points(estimate=estimate)
    ends = [min(walk(candidates, landscape, 100, seed).values()) for seed in range(10)]
    assert sum(end < 1.04 for end in ends) >= 9


def test_the_default_and_the_models_best_come_first():
    assert list(walk(points(estimate=ridge), bowl, 2)) == ["(0, 0, 0)", "(7, 4, 2)"]


def test_the_seed_decides_the_order():
    first, again, other = (list(walk(points(), bowl, 30, seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("size", [1, 2, 7])
def test_with_time_for_all_each_point_is_tried_once(size):
    assert len(walk(points(size), cliff, None)) == size**3


def test_a_large_space_gives_a_small_record_without_compile_times(world):
    candidates = [
        world.candidate(p.name, bowl(**p.parameters), prepare_ms=50, parameters=p.parameters)
        for p in points()
    ]
    record = world.search(candidates, budget=8)
    assert (record.selected, record.winner.median_ns) == ("(6, 3, 7)", MS)
    assert len(record.benchmarks) <= 50 and record.benchmarks[0].name == "(0, 0, 0)"
    assert "of 1000 candidates" in record.notes[0] and record.seconds <= 8
