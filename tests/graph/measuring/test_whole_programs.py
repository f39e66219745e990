"""Tuning plans that write, scatter, call NumPy, raise, or run for many steps."""

import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tunewright as tw
from benchmarks.functions.workloads import WORKLOADS
from tunewright.graph.planning.rewriting import rewrites
from tunewright.runtime import native_call
from tunewright.runtime.measuring import usage
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.tuning.timing.race import Race

RANDOM = np.random.default_rng(0)
X = RANDOM.random((30, 40))
AT = RANDOM.integers(30, size=200)
AMPLE = 1e6


@pytest.fixture(autouse=True)
def brief_races(empty_cache, monkeypatch):
    """Each kernel has two candidates, and a race has no final."""
    rank = LaunchChoices._rank
    monkeypatch.setattr(LaunchChoices, "_rank", lambda self: rank(self)[:2])
    monkeypatch.setattr(Race, "finish", lambda self: None)


def in_place(x):
    x[1:] += x[:-1]
    x *= 2


def windows(x):
    return np.concatenate([x + 1, x.sum(axis=0, keepdims=True), -x[:3]])


def scatter(x):
    np.add.at(x, AT, 1.5)
    return x[AT].sum(axis=0)


def host_step(x):
    return np.sort(x * 2, axis=1)[:, :5] + 1


def rotate(x):
    return x * np.exp(1j * x.real) + 1


def halves(x):
    return (x * x + 1).sum(axis=1)


@pytest.mark.filterwarnings("ignore:host_step runs one step")
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (in_place, X),
        (windows, X),
        (scatter, X),
        (host_step, X),
        (rotate, X + 1j),
        (halves, X.astype(np.float16)),
    ],
)
def test_every_plan_and_candidate_is_found_right(function, x):
    compiled, ours, theirs = tw.jit(function, device="cpu"), x.copy(), x.copy()
    record = compiled.tune(ours, budget=AMPLE)
    assert_array_equal(ours, x)
    assert {b.status for each in (record, *record.kernels) for b in each.benchmarks} == {"ok"}
    assert {each.source for each in record.kernels} <= {"measured", "cache"}
    with tw.settings(tune="cache-only"):
        got, expected = compiled(ours), function(theirs)
    assert_allclose(ours, theirs)
    if expected is not None:
        assert_allclose(got, expected, rtol=8 * np.finfo(x.dtype).eps + 1e-12)


def test_a_host_step_warns_once_and_is_listed():
    compiled = tw.jit(host_step)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for x in (X, X, X[:3]):
            assert_array_equal(compiled(x), host_step(x))
    plan = compiled.plan(X)
    assert len(caught) == len(plan.fallbacks) == 1 and plan.kernels and "sort" in str(plan)
    with pytest.raises(tw.CompileError, match="sort"):
        tw.jit(host_step, strict=True)(X)


def test_trials_leave_a_captured_array_alone():
    total = np.zeros(40)

    def accumulate(x, weight):
        total[...] += x.sum(axis=0) * (weight + 1)
        return total.max(), weight

    compiled = tw.jit(accumulate, strict=True)
    assert compiled.tune(X, 1.0, budget=AMPLE).winner and not total.any()
    with tw.settings(tune="explore", budget=0.01):
        compiled(X[:9], 2.0)
    assert_allclose(total, 3 * X[:9].sum(axis=0))


def test_a_bad_index_is_the_callers_error_and_tunes_nothing():
    compiled = tw.jit(lambda x, at: x[at] * 2, strict=True)
    with pytest.raises(IndexError):
        compiled.tune(X, AT + 5)
    with tw.settings(tune="explore", budget=0.01):
        with pytest.raises(IndexError):
            compiled(X, AT + 5)
        assert compiled.plan(X, AT).trace_summary.benchmark_count == 0
        assert_array_equal(compiled(X, AT), X[AT] * 2)
        assert compiled.plan(X, AT).trace_summary.benchmark_count > 0


def test_many_steps_share_one_look_up_one_tuning_and_one_entry(monkeypatch):
    def diffuse(u):
        for _ in range(300):
            u[1:-1] = 0.3 * u[:-2] + 0.4 * u[1:-1] + 0.3 * u[2:]

    looked_up, stored = [], LaunchChoices.stored
    monkeypatch.setattr(LaunchChoices, "stored", lambda c: looked_up.append(c) or stored(c))
    compiled, u = tw.jit(diffuse, strategy="heuristic-baseline"), X.astype("f4").ravel()
    before = tw.stats().tunings
    with tw.settings(tune="cache-only"):
        record, plan = compiled.tune(u, budget=AMPLE), compiled.plan(u)
    assert tw.stats().tunings - before == len(record.kernels) == len(plan.kernels) < 8
    assert sum(kernel.launches for kernel in plan.kernels) >= 100
    assert len(looked_up) < 60 and len(str(plan).splitlines()) < 50


def chaos(x):
    for _ in range(60):
        x = 1 - 1.9 * x**2
    return x


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y > 0, np.mean])
def test_amplified_rounding_is_not_taken_for_a_wrong_plan(finish):
    compiled = tw.jit(lambda x: finish(chaos(x)), strategy="heuristic-baseline")
    assert compiled.tune(X.astype("f4"), budget=0.01).winner.status == "ok"


def test_a_sum_that_is_cut_into_chunks_keeps_its_whole_tolerance():
    workload = WORKLOADS["mixture-means"]  # NumPy adds its 60,013 shares one by one.
    compiled = tw.jit(workload.formula, strategy="heuristic-baseline")
    assert compiled.tune(*workload.make_inputs(), budget=0.01).winner.status == "ok"


def test_a_plan_may_be_more_accurate_than_numpy():
    def squares(x):
        return np.einsum("nd,nd->d", x, x)

    x, compiled = np.full((1_000_000, 4), 0.3, "f4"), tw.jit(squares, strict=True)
    assert abs(squares(x)[0] / 90_000 - 1) > 1e-3
    assert compiled.tune(x, budget=0.01).winner.status == "ok"
    np.testing.assert_allclose(compiled(x), 90_000, rtol=1e-5)


def settling(x):
    for _ in range(60):
        x = 0.3 + 0.5 * x**2
    return x


@pytest.mark.parametrize("function", [chaos, settling])
def test_a_wrong_iteration_is_still_caught(monkeypatch, function):
    def magnitude(node, base, exponent):
        return rewrites.replace(node, op="absolute", operands=(base,))

    monkeypatch.setattr(rewrites, "_multiplied_out", magnitude)
    with pytest.raises(tw.TuneError, match="differs from plain NumPy"):
        tw.jit(function, strategy="heuristic-baseline").tune(X.astype("f4"), budget=0.01)


def test_a_candidate_that_writes_nothing_is_wrong_where_the_answer_is_already_there(monkeypatch):
    def assign(out, x):
        out[2:] = x[2:] * 2

    def idle_unless_first(self, candidate, arguments):
        made = launch(self, candidate, arguments)
        return made if candidate is self.candidates[0] else made._replace(kernel=idle)

    launch, idle = LaunchChoices.launch, SimpleNamespace(launch=lambda *_: None, native_entry=None)
    monkeypatch.setattr(LaunchChoices, "launch", idle_unless_first)
    record = tw.jit(assign, strategy="heuristic-baseline").tune(X * 2, X, budget=AMPLE)
    assert [each.status for each in record.kernels[0].benchmarks] == ["ok", "wrong"]


def test_a_long_plan_is_prepared_once_however_often_it_is_looked_at(monkeypatch):
    def smooth(u):
        for _ in range(40):
            u[1:] += u[:-1] - u[1:].mean()

    encoded, encode = [], native_call.encode
    monkeypatch.setattr(native_call, "encode", lambda p, *a: encoded.append(p) or encode(p, *a))
    monkeypatch.setattr(usage, "WORTH_TUNING", np.inf)
    monkeypatch.setattr(usage, "_BETWEEN_LOOKS", 0.001)
    monkeypatch.setattr(usage, "_clock", itertools.count(0, 400_000).__next__)
    compiled, expected = tw.jit(smooth, strict=True), X[0].copy()
    smooth(expected)
    with tw.settings(tune="auto"):
        for _ in range(20):
            compiled(u := X[0].copy())
            assert_allclose(u, expected, rtol=1e-6)
    assert sum(bool(program.launches) for program in encoded) == 1 < len(encoded)
