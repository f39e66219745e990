"""Calls to an autotuned function: who serves them, and when tuning happens."""

import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import ModuleType

import numpy as np
import pytest

import tunewright as tw
from tunewright.support.store import open_store
from tunewright.tuning import progress


@pytest.fixture
def tunings():
    before = tw.stats().tunings
    return lambda: tw.stats().tunings - before


def even_only(x):
    if len(x) % 2:
        raise ValueError("odd")
    return -x


def test_the_first_call_tunes_and_runs_once(world, tunings):
    f, x = world.autotune(world.pair()), np.arange(5.0)
    assert (f(x) == -x).all() and world.served(x) == ["fast"]
    world.calls.clear()
    f(x), f(x)
    assert (world.calls, tunings()) == ({"fast": 2}, 1)


def test_a_later_process_reads_the_record_and_tells_listeners(world, tunings):
    x, events = np.arange(5.0), []
    assert world.autotune(world.pair()).tune(x).source == "measured"
    world.calls.clear()
    with progress.listen(events.append):
        world.autotune(world.pair())(x)
    assert (world.calls, tunings()) == ({"fast": 1}, 1)
    assert [(e.kind, e.record.source) for e in events] == [("finished", "cache")]


def test_a_damaged_record_is_a_miss(world):
    f = world.autotune(world.pair())
    f.tune(1.0)
    for entry in open_store("records").entries():
        entry.path.write_bytes(entry.path.read_bytes()[:-9])
    f.clear()
    assert f.tune(1.0).source == "measured"


def test_an_added_candidate_meets_only_the_holder(world):
    options = {"reference": np.negative}
    world.autotune(world.pair(), **options).tune(1.0)
    world.calls.clear()
    more = world.autotune(world.pair() | {"new": world.costing("new", 2)}, **options)
    assert more.tune(1.0).selected == "new" and set(world.calls) == {"fast", "new"}


@pytest.mark.parametrize(
    ("mode", "stored", "expected"),
    [
        ("off", True, "slow"),
        ("cache-only", False, "slow"),
        ("cache-only", True, "fast"),
        ("explore", False, "fast"),
    ],
)
def test_modes(world, tunings, mode, stored, expected):
    f, x = world.autotune(world.pair()), np.ones(3)
    if stored:
        f(np.ones(3))
    with tw.settings(tune=mode):
        f(x)
    assert world.served(x) == [expected] and tunings() == (stored or mode == "explore")


def test_a_thousand_row_counts_need_few_tunings_and_trials(world, tunings):
    f = world.autotune(world.pair())
    for rows in range(1, 1001):
        assert f(np.ones((rows, 3))).shape == (rows, 3)
    assert tunings() == 6 and world.calls["slow"] < 1000


@pytest.mark.parametrize(("key", "count"), [(None, 1), ("medium", 2), ("exact", 3), (len, 3)])
def test_key_levels(world, tunings, key, count):
    f = world.autotune(world.pair(), key=key)
    for size in (300, 400, 1000):
        f(np.ones(size))
    assert tunings() == count


def test_keys_keep_dtype_layout_and_options_but_not_data(world, tunings):
    f, x = world.autotune(world.pair(lambda x, *_, **__: -x)), np.ones((4, 4))
    for each in (x, x.astype("f4"), x.T, np.ones((4, 8))[:, ::2]):
        f(each)
    assert tunings() == 4
    for data in ((0.5, [1, 2, 3], "a b"), (2.5, [7, 99999, 9], "c d")):
        f(x, *data, how="mean")
    f(x, *data, how="sum")
    assert tunings() == 6


@pytest.mark.parametrize("body", [even_only, lambda x: -x * (len(x) % 2 == 0)])
def test_a_winner_gives_way_on_sizes_it_cannot_serve(world, tunings, body):
    f, even, odd = world.autotune(world.pair(fast_body=body)), np.ones(102), np.ones(101)
    f(np.ones(100))
    assert (f(odd) == -1).all() and (f(even) == -1).all()
    assert (world.served(odd), world.served(even), tunings()) == (["slow"], ["fast"], 1)


def test_a_call_that_the_reference_rejects_bans_nobody(world):
    f = world.autotune(world.pair(even_only))
    f(np.ones(100))
    with pytest.raises(ValueError, match="odd"):
        f(np.ones(101))
    assert f.tune(np.ones(100)).selected == "fast"


def test_a_winner_that_fails_the_request_is_banned_and_nothing_is_replayed(world):
    def positive_only(x):
        if x[0] < 0:
            raise ArithmeticError("negative")
        return -x

    f, x = world.autotune(world.pair(fast_body=positive_only)), -np.ones(4)
    f(np.ones(4))
    world.calls.clear()
    with pytest.raises(ArithmeticError):
        f(x)
    assert world.calls == {"fast": 1, "slow": 1} and world.served(x) == ["fast"]
    f(x), world.autotune(world.pair(fast_body=positive_only))(x)
    assert world.served(x) == ["fast", "slow", "slow"]


def test_the_reference_is_never_banned(world):
    f = world.autotune(world.pair(even_only), reference="fast")
    f(np.ones(100))
    with pytest.raises(ValueError, match="odd"):
        f(np.ones(101))
    assert f.tune(np.ones(100)).selected == "fast"


def test_a_slowed_winner_is_tuned_again_but_not_for_ever(world, tunings):
    f = world.autotune(world.pair())
    for factor, expected in ((1, 1), (3, 2), (9, 2)):
        world.load(factor)
        for _ in range(30):
            f(1.0)
        assert tunings() == expected


def test_a_sum_into_an_output_is_right_on_the_first_call(world):
    def accumulate(out, x):
        out += x.sum()

    out = np.zeros(1)
    world.autotune(world.pair(accumulate))(out, np.ones(7))
    assert out[0] == 7


def test_candidates_that_write_different_halves_disagree_and_leave_nothing(world):
    f = world.autotune(world.pair(lambda out: out[:2].fill(1), lambda out: out[2:].fill(1)))
    out = np.zeros(4)
    assert [each.status for each in f.tune(out).benchmarks] == ["ok", "wrong"] and not out.any()
    with tw.settings(compare_all=True), pytest.raises(tw.TuneError, match="fast: wrong"):
        f(out)
    assert not out.any()


def test_trials_keep_strides_and_overlap(world):
    def layout(a, b, c):
        return a.strides, c.strides, np.shares_memory(a, b)

    x = np.arange(10.0)
    args = x[::2], x[2:], np.broadcast_to(x, (3, 10))
    f = world.autotune({"a": layout}, reference=lambda *_: ((16,), (0, 8), True))
    assert f(*args) == layout(*args)


def test_compare_all_runs_everyone_on_every_call(world):
    f = world.autotune(world.pair(), reference=np.negative)
    f(1.0)
    world.calls.clear()
    with tw.settings(compare_all=True):
        f(1.0), f(1.0)
    assert world.calls == {"slow": 2, "fast": 4}


def test_eight_threads_share_one_initialiser_and_one_tuning_without_waiting(world, tunings):
    served, ran = threading.Semaphore(0), []

    def reference(x):
        if progress.in_trial() and not ran[1:]:
            ran.append("reference")
            assert all(served.acquire(timeout=20) for _ in range(7))
        return -x

    def initialise():
        ran.append("initialiser")
        return {"a": reference, "b": np.negative}

    def call(n):
        result = f(np.full(3, n))
        served.release()
        return result[0]

    f = world.autotune(initialise)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == [-n for n in range(8)]
    assert ran == ["initialiser", "reference"] and tunings() == 1


@pytest.mark.parametrize("rescue", [True, False])
def test_a_pending_caller_gets_the_first_that_works(world, monkeypatch, rescue):
    monkeypatch.setattr("tunewright.tuning.records.archive.claim", lambda _: nullcontext(False))
    candidates = {"a": even_only, "b": np.positive} | ({"c": lambda x: -x} if rescue else {})
    f = world.autotune(candidates, reference=np.negative)
    if rescue:
        assert f(np.ones(3))[0] == -1
    else:
        with pytest.raises(tw.TuneError, match=r"a: failed: ValueError: odd\n  b: wrong"):
            f(np.ones(3))


def test_an_initialiser_runs_once_for_each_device(world):
    class Remote:
        shape, dtype = (3,), "float32"

        def __dlpack_device__(self):
            return 8, 1

    devices = []

    def initialise(device):
        devices.append(device)
        return {"only": lambda x: device}

    f = world.autotune(initialise)
    with tw.settings(tune="off"):
        assert [f(np.ones(3)), f(Remote()), f(2.0)] == ["cpu", "metal:1", "cpu"]
        f.clear()
        f(Remote())
    assert devices == ["cpu", "metal:1"]


def test_priorities_follow_the_key_and_negative_ones_skip(world):
    priority = {"wide": lambda key: 1 if key[0].shape[0] > 16 else -1}
    f = world.autotune(world.pair(), groups={"wide": ["fast"]}, priority=priority)
    small = f.tune(np.ones(4))
    assert [(b.name, b.status) for b in small.benchmarks] == [("slow", "ok"), ("fast", "skipped")]
    assert world.calls["fast"] == 0 and f.tune(np.ones(99)).declared == "fast"


def test_a_space_is_searched(world):
    def blocked(x, block):
        world.now += (1 + abs(block - 4)) * 10**7
        return -x

    f = world.autotune({"blocked": blocked}, space={"block": [1, 2, 4, 8]})
    assert f(2.0) == -2.0 and f.tune(2.0).selected == "blocked(block=4)"


def test_arguments_that_cannot_be_copied_point_to_inputs(world):
    candidates = world.pair(lambda items: sum(items))
    with pytest.raises(tw.TuneError, match="inputs="):
        world.autotune(candidates)(n for n in range(4))
    f = world.autotune(candidates, inputs=lambda _: ([1, 2],))
    assert f(n for n in range(4)) == 6


def test_isolation_survives_a_crash_in_tuning_and_on_an_unseen_size():
    def crash_on_odd(x):
        return os._exit(3) if len(x) % 2 else -x

    candidates = {"crash": lambda x: os._exit(3), "even": crash_on_odd, "safe": lambda x: -x.copy()}
    f = tw.autotune(candidates, np.negative, isolate=True, timeout=20, samples=1)
    assert f.tune(np.ones(100), budget=60).benchmarks[0].status == "failed"
    assert f(np.ones(101))[0] == -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": {}}, "at least one"),
        ({"candidates": {"a": 3}}, "'a' must be callable"),
        ({"candidates": [lambda x: x, lambda x: x]}, "distinct"),
        ({"reference": "b"}, "reference 'b'"),
        ({"key": "rough"}, "'coarse'"),
        ({"priority": {"b": 1}}, "priority must name"),
        ({"groups": {"g": "a"}}, "list of candidates"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tw.ConfigError, match=message):
        tw.autotune(**{"candidates": {"a": abs}} | options)


def assign(a, b):
    a[:] = b


def assign_one_by_one(a, b):
    for at in range(len(a)):
        a[at] = b[at]


@pytest.mark.parametrize("by_keyword", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"key": lambda a, b: 0}, {"inputs": lambda a, b: {"a": a.copy(), "b": b.copy()}}],
)
def test_arrays_that_overlap_are_checked_as_a_case_of_their_own(world, options, by_keyword):
    def timed(milliseconds, body):
        return lambda a, b: world.spend(milliseconds) or body(a, b)

    f = world.autotune({"slow": timed(40, assign), "fast": timed(10, assign_one_by_one)}, **options)
    call = (lambda a, b: f(a, b=b)) if by_keyword else f
    call(np.zeros(9), np.arange(9.0))
    x, y = np.arange(10.0), np.arange(10.0)
    call(x[:-1], x[1:]), call(y[1:], y[:-1])
    assert (x.tolist(), y.tolist()) == ([*range(1, 10), 9], [0, *range(9)])
    start = world.now
    call(np.zeros(9), np.arange(9.0)), call(x[:-1], x[1:])
    assert world.now - start == 20e6  # The winner still serves the cases that it gets right.


@pytest.mark.parametrize("trouble", [None, MemoryError, KeyboardInterrupt])
def test_an_explicit_tune_takes_up_what_the_record_left_open(world, tunings, trouble):
    troubles = [trouble] if trouble else []

    def once_troubled(x):
        if troubles:
            raise troubles.pop()
        return -x

    f, first = world.autotune(world.pair(fast_body=once_troubled)), 1.0 if trouble else 0.05
    with pytest.raises(trouble) if trouble is KeyboardInterrupt else nullcontext():
        f.tune(1.0, budget=first)
    f.clear(), f(x := 1.0)
    assert (world.seen[-1][0], tunings()) == ("slow", 1)
    if trouble is not KeyboardInterrupt:
        assert f.tune(x, budget=first).source == "cache"
    assert f.tune(x, budget=first if trouble is KeyboardInterrupt else 3).selected == "fast"
    assert f.tune(x, budget=9).source == "cache"


def test_a_cold_run_is_not_the_only_sample_of_a_brief_call(world):
    costs = [0.1]

    def brief(x):
        world.spend(costs.pop() if costs else 0.002)
        return -x

    f = world.autotune({"brief": brief}, reference=world.costing("reference", 1))
    assert f.tune(1.0, budget=1e-6).winner.median_ns == 2000


def test_values_that_the_reference_rejects_too_ban_nobody(world):
    f, singular = world.autotune(world.pair(np.linalg.inv)), np.zeros((2, 2))
    with pytest.raises(tw.TuneError, match="reference failed"):
        f.tune(singular)
    for _ in range(2):  # Before there is a record, and with one.
        with pytest.raises(np.linalg.LinAlgError):
            f(singular)
        f(np.eye(2))
    assert f.tune(np.eye(2)).selected == "fast" and world.served(singular) == ["fast"]


def test_a_method_is_tuned_with_its_instance():
    class Scaler:
        factor = 3

        @tw.autotune
        def apply(self, x):
            return x * self.factor

    assert Scaler().apply.tune(1.0, budget=0.01).source == "measured"
    Scaler().apply.clear()
    assert Scaler().apply(2.0) == 6


def test_a_candidate_that_exits_has_failed(world):
    record = world.autotune(world.pair(fast_body=sys.exit)).tune(3)
    assert (record.selected, record.benchmarks[1].reason) == ("slow", "SystemExit: 3")


def test_a_module_level_function_is_pickled_by_name(world, monkeypatch):
    f, module = world.autotune(world.pair()), ModuleType("home")
    with pytest.raises(pickle.PicklingError, match="module-level"):
        pickle.dumps(f)
    module.f = f
    monkeypatch.setitem(sys.modules, "home", module)
    assert pickle.loads(pickle.dumps(f)) is f
