"""Strategies, their race, and the record that comes of it."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tunewright as tw
from tunewright.graph import variant
from tunewright.graph.measuring import contest, cost_model, estimates
from tunewright.graph.measuring.plan_key import plan_key
from tunewright.graph.strategies import DEFAULT, POLICIES
from tunewright.graph.tracing import flatten, trace
from tunewright.runtime.devices import backend_for
from tunewright.runtime.measuring.launch_tuning import LaunchChoices, environment
from tunewright.support.store import open_store
from tunewright.tuning import TuningRecord
from tunewright.tuning.timing.race import Race

X = np.random.default_rng(0).standard_normal((60, 100))
AMPLE = 1e6
RANK = LaunchChoices._rank


def norms(x):
    return np.sqrt(np.abs(x + 1).sum(axis=1))


@pytest.fixture(autouse=True)
def brief_races(empty_cache, monkeypatch):
    """Each kernel has one candidate, and a race has no final."""
    monkeypatch.setattr(LaunchChoices, "_rank", lambda self: RANK(self)[:1])
    monkeypatch.setattr(Race, "finish", lambda self: None)


@pytest.fixture
def last_plan_wins(monkeypatch):
    monkeypatch.setattr(Race, "winner", lambda self: next(reversed(self._working()), None))


def by_name(record):
    return {each.name: each for each in record.benchmarks}


@pytest.mark.parametrize("strategy", [*POLICIES, "dense-baseline"])
def test_a_pinned_strategy_is_used_and_measured_alone(strategy):
    function = tw.jit(norms, strategy=strategy)
    name = strategy.replace("dense", "unfused")
    assert_allclose(function(X), norms(X))
    assert function.plan(X).trace_summary == ("cpu", name, 0, POLICIES[name])
    record = function.tune(X, budget=AMPLE)
    assert record.selected == name and list(by_name(record)) == [name]


def test_more_fusion_means_fewer_launches():
    plans = [tw.jit(norms, strategy=name).plan(X) for name in list(POLICIES)[:3]]
    assert [sum(kernel.launches for kernel in plan.kernels) for plan in plans] == [4, 3, 1]


@pytest.mark.parametrize("name", ["luck", "numpy", 3, ["unfused-baseline"]])
def test_an_unknown_strategy_lists_them(name):
    with pytest.raises(tw.ConfigError, match=", ".join([*POLICIES, "dense-baseline"])):
        tw.jit(norms, strategy=name)


def test_each_strategy_gets_one_benchmark_and_the_winner_gives_the_policy(last_plan_wins):
    function = tw.jit(norms, strict=True)
    record = function.tune(X, budget=AMPLE)
    assert sorted(each.name for each in record.benchmarks) == sorted(POLICIES)
    assert all(each.status == "ok" and each.median_ns > 0 for each in record.benchmarks)
    twin = by_name(record)["all-optimizations"]
    assert twin.median_ns == by_name(record)[DEFAULT].median_ns and "same kernels" in twin.reason
    assert (record.selected, record.source) == ("unfused-baseline", "measured")
    assert len(record.kernels) == 4 and record.summary().count("\n  kernel norms") == 4
    assert TuningRecord.from_dict(json.loads(json.dumps(record.to_dict()))) == record

    with tw.settings(tune="cache-only"):
        plan = function.plan(X[:50])
    policy = POLICIES["unfused-baseline"]
    assert plan.trace_summary == ("cpu", "unfused-baseline", 5, policy)
    flags = " ".join(f"{flag}={value}" for flag, value in asdict(policy).items())
    assert f"backend=cpu strategy=unfused-baseline benchmarks=5 {flags}" in str(plan)
    assert function.plan(X).trace_summary[1:3] == (DEFAULT, 0)  # Tuning is off.


def test_recomputing_or_storing_is_tuned(monkeypatch, last_plan_wins):
    def differences(x):
        y = x * 3
        return y[1:] - y[:-1]

    function = tw.jit(differences, strict=True)
    monkeypatch.setattr(variant.Variant, "strategies", [variant.DEFAULT_STRATEGY])
    function.tune(X, budget=AMPLE)
    with tw.settings(tune="cache-only"):
        plan = function.plan(X)
        assert_allclose(function(X), differences(X))
    assert plan.trace_summary.policy == replace(POLICIES[DEFAULT], recompute_up_to=0)
    assert len(plan.kernels) > len(function.plan(X).kernels)


def test_a_second_process_uses_the_record(empty_cache, monkeypatch, last_plan_wins):
    monkeypatch.setattr(LaunchChoices, "_rank", RANK)
    with tw.settings(budget=AMPLE):
        selected = tw.jit(lambda x: (x + 1).sum(axis=1), strict=True).tune(X[:4, :8]).selected
    script = """
import numpy as np, tunewright as tw
function, x = tw.jit(lambda x: (x + 1).sum(axis=1), strict=True), np.ones((60, 100))[:4, :8]
print(function(x)[0], function.plan(x).strategy, function.tune(x).source, *tw.stats()[:4:2])
"""
    env = os.environ | {"TUNEWRIGHT_CACHE_DIR": str(empty_cache), "TUNEWRIGHT_TUNE": "explore"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert selected != DEFAULT and printed.split() == ["16.0", selected, "cache", "0", "0"]


def test_a_strategy_that_needs_too_much_memory_is_skipped(monkeypatch):
    def distances(x):
        return ((x[:, None] - x[None]) ** 2).sum(axis=-1)

    monkeypatch.setattr(estimates, "_MODEST_BYTES", 1 << 20)
    x = np.random.default_rng(0).random((400, 3))
    record = tw.jit(distances).tune(x, budget=AMPLE)
    unfused = by_name(record)["unfused-baseline"]
    assert unfused.status == "skipped" and "MB" in unfused.reason
    assert record.winner.status == "ok" and record.reference_ns is None and record.complete


def test_strategies_without_time_are_skipped_until_a_larger_budget():
    function = tw.jit(norms, strict=True)
    record = function.tune(X, budget=1e-6)
    assert [each.status for each in record.benchmarks] == ["ok", *["skipped"] * 4]
    assert by_name(record)["unfused-baseline"].reason == contest.OUT_OF_TIME
    assert function.tune(X, budget=1e-6).source == "cache"
    assert {each.status for each in function.tune(X, budget=AMPLE).benchmarks} == {"ok"}


def test_a_wrong_plan_loses_to_a_right_one(monkeypatch):
    trial = contest.Contest._trial

    def wrong_if_fused(self, plan):
        run = trial(self, plan)
        return (lambda x: run(x) * 1.001) if plan.strategy.policy.fuse_pointwise else run

    monkeypatch.setattr(contest.Contest, "_trial", wrong_if_fused)
    record = tw.jit(norms, strict=True).tune(X, budget=AMPLE)
    assert record.selected == "unfused-baseline"
    assert [each.status for each in record.benchmarks] == [*["wrong"] * 4, "ok"]


def test_the_key_covers_graph_size_class_dtype_layout_and_back_end():
    def key(x, function=norms, device="cpu"):
        return plan_key(trace(function, *flatten((x,), {})), backend_for(device))

    def centred(x):
        return x[::-1] - x.mean()

    assert key(X) == key(X[:50]) == key(X, lambda y: norms(y))
    assert key(X, centred) == key(np.ones((40, 90)), centred)
    others = X[:9], X.astype("f4"), np.asfortranarray(X), np.ones((60, 200))[:, ::2], X[::-1]
    keys = [key(X), key(X, centred), key(X, device="interpreter"), *map(key, others)]
    keys += [key(X, lambda x: x**2.5), key(X, lambda x: x**3.5)]
    assert len(set(keys)) == len(keys)


def test_corrections_approach_the_measurements_within_bounds():
    backend = backend_for("cpu")
    lessons = [({"a": 1e6}, 2e6), ({"b": 1e6}, 1e12), ({"c": 1e3}, 3e3)]
    cost_model.learn(backend, lessons * 40)
    for mode in ("off", "cache-only"):
        with tw.settings(tune=mode):
            assert cost_model.corrections(backend) == {}
    with tw.settings(tune="auto"):
        assert cost_model.corrections(backend) == pytest.approx({"a": 2, "b": 4})
        assert cost_model.corrections(backend_for("interpreter")) == {}
        for stored in (b"[", b'{"format": 0, "factors": {"a": 2}}', b'{"format": 1, "factors": 1}'):
            open_store("corrections").put(environment(backend), stored)
            assert cost_model.corrections(backend) == {}


def test_tuning_one_function_corrects_the_estimate_of_another(monkeypatch):
    monkeypatch.setattr(cost_model, "_SHORTEST_NS", 0)
    other = tw.jit(lambda x: np.sqrt(np.abs(x + 2).sum(axis=1)))
    with tw.settings(tune="auto"):
        before = other.plan(X).estimated_ns
        tw.jit(norms).tune(X, budget=AMPLE)
        assert before / 4 <= other.plan(X).estimated_ns != before
    assert other.plan(X).estimated_ns == before


def test_corrections_can_change_an_untuned_plan(monkeypatch):
    def scores(spec):
        return {"fused": 1e9} if spec.strategy.policy.fuse_reductions else {"apart": 2e9}

    monkeypatch.setattr(variant, "_WORTH_COMPARING_NS", 0)
    monkeypatch.setattr(variant.Specialisation, "scores", scores)
    cost_model.learn(backend_for("cpu"), [({"fused": 1e9}, 4e9)] * 20)
    for mode in ("auto", "cache-only", "off"):
        with tw.settings(tune=mode):
            expected = "pointwise-fusion" if mode == "auto" else DEFAULT
            assert tw.jit(norms).plan(X).strategy == expected


def test_kernels_that_the_budget_leaves_out_cause_no_more_tuning():
    def many(x):
        return -x, x + x, x * x, np.abs(x), np.floor(x), np.ceil(x), x > 0

    with tw.settings(tune="explore", budget=1e-6):
        record = tw.jit(many, strategy="unfused-baseline").tune(X)
        assert "before 3 of 7 kernels" in record.notes[0]
        before = tw.stats().trials
        assert_array_equal(tw.jit(many, strategy="unfused-baseline")(X)[4], np.floor(X))
    assert tw.stats().trials == before
