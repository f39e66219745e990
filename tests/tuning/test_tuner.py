"""The tuner's logic, on a clock that only the candidates move."""

import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tunewright.support.counters import stats
from tunewright.support.errors import TuneError
from tunewright.support.store import open_store
from tunewright.tuning import Candidate, Tuner, TuningRecord, median_ns, progress
from tunewright.tuning.records import archive
from tunewright.tuning.records.drift import Drift
from tunewright.tuning.records.record import address_of

pytestmark = pytest.mark.usefixtures("empty_cache")
MS = 1_000_000
WHERE = {"backend": "cpu", "environment": "test"}


class World:
    def __init__(self):
        self.now = 0
        self.calls = Counter()

    def clock(self):
        return self.now

    def candidate(self, name, cost, *, prepare_ns=0, body=np.negative, **fields):
        def run(*args):
            self.calls[name] += 1
            self.now += int(cost() if callable(cost) else cost)
            return body(*args)

        def prepare():
            self.now += prepare_ns
            return run

        return Candidate(name, prepare, **fields)

    def tune(self, candidates, reference=np.negative, args=None, budget=2.0, **options):
        timed = self.candidate("reference", 5 * MS, body=reference).prepare()
        args = args or (np.arange(4.0),)
        tuner = Tuner("f", clock=self.clock)
        return tuner.tune("key", candidates, timed, args, budget=budget, **WHERE, **options)


@pytest.fixture
def world():
    return World()


def lookup(candidates, **changes):
    return Tuner("f").lookup("key", candidates, **WHERE | changes)


def raises(problem):
    def body(*_):
        raise problem

    return body


def test_the_fastest_right_candidate_wins(world):
    record = world.tune(
        [
            world.candidate("default", 4 * MS),
            world.candidate("wrong", MS, body=np.positive),
            world.candidate("raises", MS, body=raises(ValueError("no"))),
            world.candidate("hangs", MS, body=raises(TimeoutError())),
            Candidate("uncompilable", raises(RuntimeError("bad tile"))),
            world.candidate("quick", 2 * MS, prepare_ns=300 * MS),
        ]
    )
    statuses = [each.status for each in record.benchmarks]
    assert statuses == ["ok", "wrong", "failed", "timeout", "failed", "ok"]
    assert (record.selected, record.source, record.reference_ns) == ("quick", "measured", 5 * MS)
    assert (record.winner.median_ns, record.winner.largest_error) == (2 * MS, 0)
    assert record.benchmarks[1].largest_error == 6
    assert "* quick" in record.summary() and "RuntimeError: bad tile" in record.summary()
    assert (
        TuningRecord.from_dict(json.loads(json.dumps(record.to_dict(), allow_nan=False))) == record
    )


def test_when_nothing_works_each_reason_is_listed(world):
    candidates = [world.candidate("a", MS, body=np.positive), Candidate("b", raises(KeyError(1)))]
    with pytest.raises(TuneError, match=r"a: wrong: result.*\n  b: failed: KeyError"):
        world.tune(candidates)
    assert archive.all_records() == []


@pytest.mark.parametrize(("names", "message"), [("", "no candidates"), ("aa", "named 'a'")])
def test_bad_candidate_lists(world, names, message):
    with pytest.raises(TuneError, match=message):
        world.tune([world.candidate(name, MS) for name in names])


def test_a_leader_that_fails_later_gives_way(world):
    def tires(x):
        if world.calls["tires"] > 4:
            raise MemoryError
        return -x

    candidates = [world.candidate("steady", 9 * MS), world.candidate("tires", MS, body=tires)]
    assert world.tune(candidates).selected == "steady"


def test_the_default_keeps_its_place_against_a_tiny_gain(world):
    record = world.tune([world.candidate("default", MS), world.candidate("rival", 0.99 * MS)])
    assert (record.selected, record.fastest()) == ("default", ("rival", "measured"))


@pytest.mark.parametrize(("rival", "winner"), [(0.85, "rival"), (1.0, "default")])
def test_noise_and_drift_seldom_mislead(rival, winner):
    def outcome(seed):
        world, dice = World(), random.Random(seed)

        def noisy(cost):
            def draw():
                spike = 3 if dice.random() < 0.15 else 1
                return cost * spike * dice.uniform(1, 1.2) * (1 + world.now / (400 * MS))

            return draw

        costs = {"default": 2 * MS, "rival": 2 * MS * rival}
        candidates = [world.candidate(name, noisy(cost)) for name, cost in costs.items()]
        return world.tune(candidates, force=True).selected

    assert [outcome(seed) for seed in range(20)].count(winner) >= 19


def test_clear_losers_drop_out_and_finalists_are_sampled_alike(world):
    costs = {"a": 11 * MS, "slow": 50 * MS, "b": 10 * MS}
    record = world.tune([world.candidate(name, cost) for name, cost in costs.items()])
    a, slow, b = (each.sample_count for each in record.benchmarks)
    assert slow <= 2 and a == b > 10 and record.selected == "b"


@pytest.mark.parametrize("cost", [MS, 40 * MS, 150 * MS])
def test_the_budget_covers_preparing(world, cost):
    candidates = [world.candidate(str(n), cost, prepare_ns=100 * MS) for n in range(50)]
    record = world.tune(candidates, budget=1.0)
    assert record.seconds == world.now / 1e9 <= 1.0
    assert [record.benchmarks[n].status for n in (1, -1)] == ["ok", "skipped"]
    assert "the budget ran out" in record.notes[0]


def test_a_spent_budget_still_gives_a_checked_choice(world):
    candidates = [world.candidate("wrong", MS, body=np.positive)]
    candidates += [world.candidate(name, MS) for name in "ab"]
    assert world.tune(candidates, budget=1e-9).selected == "a"
    assert (world.calls["a"], world.calls["b"]) == (1, 0)


def test_ctrl_c_stores_the_best_so_far(world):
    candidates = [world.candidate("a", 3 * MS), world.candidate("b", MS)]
    candidates.append(Candidate("c", raises(KeyboardInterrupt())))
    with pytest.raises(KeyboardInterrupt):
        world.tune(candidates)
    record = lookup(candidates)
    assert (record.selected, record.benchmarks[2].reason) == ("b", "tuning was interrupted")


def test_short_calls_are_batched(world):
    def costly_clock():
        world.now += 1000
        return world.now

    run = world.candidate("tiny", 200, body=int).prepare()
    assert median_ns(run, (), budget=0.01, clock=costly_clock) == pytest.approx(200, rel=0.02)
    assert world.now <= 10 * MS


def test_every_trial_starts_from_the_callers_values(world):
    seen = set()

    def accumulate(x, total):
        seen.add(float(total[0]))
        total += x.sum()

    args = np.ones(3), np.zeros(1)
    candidates = [world.candidate(name, MS / 4, body=accumulate) for name in "ab"]
    record = world.tune(candidates, accumulate, args)
    assert seen == {0} and args[1][0] == 0
    assert [each.median_ns for each in record.benchmarks] == [MS / 4] * 2


def test_a_record_applies_only_to_what_was_measured(world):
    a, b = world.candidate("a", 2 * MS), world.candidate("b", MS, details={"tile": (4, 8)})
    assert lookup([a, b]) is None
    record = world.tune([a, b])
    world.calls.clear()
    assert lookup([b, a]) == world.tune([a, b]) == record._replace(source="cache")
    assert not world.calls
    assert lookup([a, b], environment="other") is lookup([a, b], backend="cuda") is None
    assert lookup([a]) is lookup([a._replace(fingerprint="new"), b]) is None
    assert record.refusal([a, b._replace(fingerprint="new")]) == "its code has changed"
    changed = [a, b._replace(details={"tile": (4, 16)})]
    assert lookup(changed) is None
    assert "its tile was [4, 8] and is now [4, 16]" in world.tune(changed).notes[0]
    assert world.tune(changed, force=True).source == "measured"


@pytest.mark.parametrize("change", [{"sample_count": 0}, {"key": "other"}, {"backend": "cuda"}])
def test_only_samples_of_its_own_key_and_back_end_count(world, change):
    candidates = [world.candidate("a", 2 * MS), world.candidate("b", MS)]
    record = world.tune(candidates)
    record = record._replace(benchmarks=tuple(b._replace(**change) for b in record.benchmarks))
    archive.save(record)
    assert record.fastest() == ("a", "declared")
    assert lookup(candidates) is None


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b"\xff", b'{"format": 2, "notes": []}'])
def test_a_damaged_record_is_a_miss(world, data):
    open_store("records").put(address_of("f", "key", "cpu", "test"), data)
    assert world.tune([world.candidate("a", MS)]).source == "measured"


def test_a_new_candidate_meets_only_the_holder(world):
    candidates = [world.candidate("a", 3 * MS), world.candidate("b", 2 * MS)]
    world.tune(candidates)
    world.calls.clear()
    record = world.tune([*candidates, world.candidate("c", MS)])
    assert set(world.calls) == {"reference", "b", "c"}
    assert record.selected == "c" and record.benchmarks[0].median_ns == 3 * MS


def test_other_threads_and_processes_do_not_wait(world, empty_cache):
    started, release = threading.Event(), threading.Event()

    def held(x):
        started.set()
        release.wait(60)
        return -x

    script = """
from tunewright.tuning import Candidate, Tuner
record = Tuner("f").tune(
    "key", [Candidate("a", lambda: int)], int, (), backend="cpu", environment="test", budget=1
)
assert record.source == "declared", record
import sys
assert not {"numpy", "tunewright.tuning.search"} & set(sys.modules) - already
"""
    script = "import sys, tunewright; already = set(sys.modules)" + script
    environment = {**os.environ, "TUNEWRIGHT_CACHE_DIR": str(empty_cache)}
    candidates = [world.candidate("a", 2 * MS), world.candidate("b", MS, body=held)]
    before = stats()
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(world.tune, candidates)
        try:
            assert started.wait(60)
            others = list(pool.map(world.tune, [candidates] * 7))
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        finally:
            release.set()
    assert {(record.selected, record.source) for record in others} == {("a", "declared")}
    assert first.result().selected == "b"
    assert (stats().tunings - before.tunings, stats().trials - before.trials) == (1, 2)


def test_choices_outlast_an_unusable_cache_folder(world, empty_cache):
    empty_cache.write_text("")
    tuner, candidates = Tuner("f", clock=world.clock), [world.candidate("a", MS, body=int)]
    with pytest.warns(RuntimeWarning):
        tuner.tune("key", candidates, candidates[0].prepare(), (), budget=1, **WHERE)
    assert tuner.lookup("key", candidates, **WHERE).selected == "a"
    tuner.clear()
    assert tuner.lookup("key", candidates, **WHERE) is None


def test_listeners_follow_a_tuning(world):
    events, candidates = [], [world.candidate(name, MS) for name in "ab"]
    with progress.listen(events.append):
        record = world.tune(candidates)
    world.tune(candidates, force=True)
    steps = [(event.kind, event.done, event.candidate) for event in events]
    assert steps == [
        ("started", 0, ""),
        ("trying", 0, "a"),
        ("trying", 1, "b"),
        ("finished", 2, ""),
    ]
    assert events[-1].record == record


def test_a_look_up_is_a_miss_pending_unchecked_or_a_hit(world):
    seen = []

    def state(candidates):
        return Tuner("f").find("key", candidates, **WHERE).state

    def look(x):
        seen.append(state(candidates))
        return -x

    candidates = [world.candidate("a", 500 * MS, body=look)]
    assert state(candidates) == "miss"
    world.tune(candidates)
    assert set(seen) == {"pending"}
    assert (state(None), state(candidates)) == ("unchecked", "hit")
    assert state([world.candidate("a", MS, fingerprint="new")]) == "miss"


def test_a_ban_lasts_through_retuning_until_the_code_changes(world):
    candidates = [world.candidate(name, n * MS) for name, n in (("a", 9), ("b", 1), ("c", 3))]
    after = Tuner("f").ban(world.tune(candidates), "it raised")
    assert after.selected == lookup(candidates).selected == "c"
    Tuner("f").retire(after)
    assert lookup(candidates) is None
    world.calls.clear()
    again = world.tune(candidates)
    assert (again.source, again.selected, world.calls["b"]) == ("measured", "c", 0)
    assert again.benchmarks[1].reason == "banned: it raised"
    candidates[1] = world.candidate("b", MS, fingerprint="mended")
    assert world.tune(candidates).selected == "b"


def test_bans_lapse_when_no_candidate_is_left(world):
    candidates = [world.candidate("a", MS)]
    assert Tuner("f").ban(world.tune(candidates), "it raised").source == "declared"
    assert lookup(candidates) is None
    assert world.tune(candidates).winner.name == "a"


@pytest.mark.parametrize("as_points", [False, True])
def test_a_new_key_starts_from_its_nearest_neighbour(world, as_points):
    def tune(size, best):
        candidates = [
            world.candidate(
                str(n), MS if n == best else 9 * MS, parameters={"n": n} if as_points else {}
            )
            for n in range(12)
        ]
        return Tuner("f", clock=world.clock).tune(
            str(size), candidates, np.negative, (1.0,), budget=2, family="x", sizes=[size], **WHERE
        )

    tune(16, best=7), tune(4096, best=10)
    assert Tuner("f").nearest("x", [64], **WHERE).selected == "7"
    assert Tuner("f").nearest("y", [64], **WHERE) is None
    world.calls.clear()
    tune(1024, best=3)
    assert list(world.calls)[:2] == ["0", "10"]


def test_drift_needs_a_run_of_slow_calls_and_ever_longer_pauses(world):
    drift = Drift(world.clock)
    assert not any(drift.observe(MS if n % 5 == 0 else 50 * MS, MS) for n in range(1000))
    verdicts = 0
    for _ in range(24 * 3600):
        world.now += 1000 * MS
        verdicts += drift.observe(5 * MS, MS)
    assert verdicts == 5
