"""Plain NumPy as a candidate. Its victories are rigged, but for that of the duel's own test."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.graph.measuring import plan_tuning, timing, upkeep
from tunewright.runtime.measuring import usage

X = np.arange(600.0).reshape(6, 100)


def scaled(x, by=2.0):
    return (x * by).sum(axis=1)


@pytest.fixture
def duels(empty_cache, monkeypatch):
    """NumPy wins each. Gives the list of them."""
    fought = []

    def duel(*arguments):
        fought.append(arguments)
        return timing.Duel(10e6, 1e6, 3)

    monkeypatch.setattr(plan_tuning, "_CLEAR_LEAD", np.inf)
    for module in (plan_tuning, timing):
        monkeypatch.setattr(module, "duel", duel)
    with tw.settings(budget=0.02, tune="cache-only"):
        yield fought


def launches(function, *args, **kwargs):
    before = tw.stats()
    for _ in range(3):
        assert_array_equal(function(*args, **kwargs), scaled(*args, **kwargs))
    assert tw.stats().fallbacks == before.fallbacks
    return tw.stats().launches - before.launches


def test_numpy_serves_the_calls_that_it_has_won(duels):
    function = tw.jit(scaled)
    record = function.tune(X, 3.0)
    assert (record.selected, record.winner.median_ns) == ("numpy", 1e6)
    for each in (function, tw.jit(scaled)):
        assert launches(each, X, 5.0) == launches(each, X, by=5.0) == 0
        assert launches(each, X.astype("f4"), 5.0) > 0
    plan = function.plan(X, 3.0)
    assert (plan.strategy, plan.kernels, plan.fallbacks) == ("numpy", (), ())
    assert "measured to be faster" in str(plan)
    with tw.settings(tune="off"):
        assert launches(function, X, 5.0) > 0


@pytest.mark.parametrize(
    "options", [{"strict": True}, {"strategy": "heuristic-baseline"}, {"device": "cpu"}]
)
def test_a_function_that_must_be_compiled_is(duels, options):
    assert tw.jit(scaled).tune(X).selected == "numpy"
    function = tw.jit(scaled, **options)
    record = function.tune(X)
    assert record.selected == function.plan(X).strategy != "numpy" and record.winner
    assert launches(function, X) > 0


def test_device_arrays_stay_on_their_device(duels, card):
    function, x = tw.jit(scaled), tw.to_device(X, "card")
    assert function.tune(x).selected != "numpy" and not duels


def test_a_call_that_tunes_and_goes_to_numpy_runs_once(duels):
    def add(total, x):
        total += x

    function, total = tw.jit(add), np.zeros_like(X)
    with tw.settings(tune="explore"):
        for _ in range(3):
            function(total, X)
        assert function.plan(total, X).strategy == "numpy"
    assert_array_equal(total, 3 * X)


@pytest.mark.parametrize(
    ("least_numpy_ns", "strategy"), [(1e6, "numpy"), (1e9, "heuristic-baseline")]
)
def test_auto_compares_early_if_numpy_could_be_faster(duels, monkeypatch, least_numpy_ns, strategy):
    monkeypatch.setattr(usage, "_clock", itertools.count(0, 30_000_000).__next__)
    monkeypatch.setattr(upkeep, "least_numpy_ns", lambda trace: least_numpy_ns)
    with tw.settings(tune="auto"):
        function, before = tw.jit(scaled), tw.stats().tunings
        launches(function, X)
        assert (launches(function, X) == 0) == (strategy == "numpy") == (len(duels) == 1)
        assert function.plan(X).strategy == strategy and tw.stats().tunings == before
        for _ in range(30):
            launches(function, X)
        assert tw.stats().tunings > before


@pytest.mark.parametrize(("numpy_ns", "wins"), [(5e6, True), (9.5e6, False), (50e6, False)])
def test_numpy_must_be_markedly_faster(monkeypatch, numpy_ns, wins):
    now = [0]

    def taking(nanoseconds):
        return lambda x: now.append(now[-1] + nanoseconds)

    clock = SimpleNamespace(perf_counter_ns=lambda: now[-1], monotonic=lambda: now[-1] / 1e9)
    monkeypatch.setattr(timing, "time", clock)
    subject = SimpleNamespace(arrays=(X,), trial=lambda _: taking(10e6), plain=taking(numpy_ns))
    outcome = timing.duel(SimpleNamespace(program=None), subject, 0.02)
    assert outcome[:2] == (10e6, numpy_ns) and outcome.numpy_wins == wins
