import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.graph.measuring.probing import run_with_jitter
from tunewright.graph.planning.rewriting import rewrites
from tunewright.graph.tracing import flatten, trace
from tunewright.runtime.measuring import usage
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.tuning.timing.race import Race

X = np.arange(6000.0).reshape(60, 100)


@pytest.fixture(autouse=True)
def quick_tuning(empty_cache):
    with tw.settings(budget=0.05):
        yield


@pytest.fixture
def rigged(monkeypatch):
    """The default never wins. Gives the list of the candidates that have been made ready to run."""
    used, launch = [], LaunchChoices.launch

    def spy(self, candidate, arguments):
        used.append(self.candidates.index(candidate))
        return launch(self, candidate, arguments)

    monkeypatch.setattr(LaunchChoices, "launch", spy)
    monkeypatch.setattr(Race, "winner", lambda self: self.runners[-1])
    monkeypatch.setattr(Race, "finish", lambda self: None)
    with tw.settings(budget=30):
        yield used


def row_sums(x):
    return (x + 1).sum(axis=1)


def pinned():
    return tw.jit(row_sums, strategy="heuristic-baseline")


def tunings_after(function, calls):
    before = tw.stats().tunings
    for _ in range(calls):
        assert_array_equal(function(X), row_sums(X))
    return tw.stats().tunings - before


def test_explore_tunes_at_once_and_once():
    with tw.settings(tune="explore"):
        function = tw.jit(row_sums)
        assert tunings_after(function, 1) == 1
        assert tunings_after(function, 5) == tunings_after(tw.jit(row_sums), 2) == 0


def test_auto_tunes_once_the_function_has_run_for_long_enough(monkeypatch):
    monkeypatch.setattr(usage, "_BETWEEN_LOOKS", 1e-5)
    monkeypatch.setattr(usage, "WORTH_TUNING", np.inf)
    with tw.settings(tune="auto"):
        function = tw.jit(row_sums)
        assert tunings_after(function, 20) == 0
        monkeypatch.setattr(usage, "WORTH_TUNING", 0)
        assert tunings_after(function, 100) == 1


@pytest.mark.parametrize(("mode", "uses_records"), [("cache-only", True), ("off", False)])
def test_modes_that_never_measure(rigged, monkeypatch, mode, uses_records):
    monkeypatch.setattr(usage, "WORTH_TUNING", 0)
    with tw.settings(tune=mode):
        function = pinned()
        assert tunings_after(function, 5) == 0 and rigged == [0]
        (record,) = function.tune(X).kernels
        assert record.source == "measured" and record.selected != record.declared
        assert tunings_after(function, 3) == 0
        assert bool(rigged[-1]) == uses_records
        running = function.plan(X).kernels[0].selected.name
        assert running == (record.selected if uses_records else record.declared)


def test_tune_adopts_a_record_that_was_made_elsewhere(rigged):
    with tw.settings(tune="cache-only"):
        function = pinned()
        function(X)
        pinned().tune(X)
        rigged.clear()
        assert function.tune(X).source == "cache"
        function(X)
        assert rigged[-1]


def accumulate(total, x):
    total += x - x.mean()
    return total.sum(axis=0)


def test_tune_leaves_its_arguments_alone_and_a_tuning_call_runs_once(monkeypatch):
    monkeypatch.setattr(Race, "finish", lambda self: None)
    total, x = np.zeros((300, 600))[:, ::2], np.broadcast_to(np.arange(300.0), (300, 300))
    record = tw.jit(accumulate).tune(total, x, budget=1e6)  # No check is ever cut short.
    assert not total.any()
    assert {b.status for each in (record, *record.kernels) for b in each.benchmarks} == {"ok"}
    with tw.settings(tune="explore"):
        tw.jit(accumulate)(total[:50], x[:50])
    assert_array_equal(total[:50], x[:50] - 149.5)


def test_an_object_among_the_arguments_is_not_copied():
    class Model:
        def __init__(self):
            self.weights, self.lock = X[0], threading.Lock()

    function = tw.jit(lambda model, x: x * model.weights, strict=True)
    with tw.settings(tune="explore"):
        assert_array_equal(function(Model(), X), X * X[0])


def test_eight_threads_cause_one_tuning():
    function, before = tw.jit(row_sums), tw.stats().tunings
    with tw.settings(tune="explore"), ThreadPoolExecutor(8) as pool:
        for n, result in enumerate(pool.map(lambda n: function(X + n), range(8))):
            assert_array_equal(result, row_sums(X + n))
    assert tw.stats().tunings == before + 1


@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y.astype(int), lambda y: y > 9000])
def test_wrong_code_is_caught_and_numpy_runs_instead(monkeypatch, finish):
    def function(x):
        return finish(x**2)

    monkeypatch.setattr(rewrites, "_multiplied_out", lambda node, base, exponent: base)
    with pytest.raises(tw.TuneError, match="differs from plain NumPy"):
        tw.jit(function).tune(X)
    compiled = tw.jit(function)
    with tw.settings(tune="explore"), pytest.warns(tw.FallbackWarning, match="differs"):
        for _ in range(3):
            assert_array_equal(compiled(X), function(X))


RANDOM = np.random.default_rng(0)
SHARES = RANDOM.random((500, 300), np.float32)
SHARES /= SHARES.sum(axis=1, keepdims=True)
LEVELS = np.arange(3000)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.sum(axis=1) >= 1, SHARES),
        (lambda x: (x.sum(axis=1) >= 1).sum(), SHARES),
        (lambda x: x.sum(axis=1).reshape(-1, 4).argmin(axis=1), SHARES),
        (lambda x: np.floor(x.sum(axis=1)), SHARES),
        (lambda x: np.where(x.sum(axis=1) < 1, x[:, 0], 5), SHARES),
        (lambda x: (0.299 * x + 0.587 * x + 0.114 * x).astype(np.int32), LEVELS),
        (lambda n: (SHARES * n).sum(axis=1).astype(np.int8), 3.0),
        (lambda x: x.sum(axis=1).astype(np.float64), SHARES),
        (lambda x: x.astype(np.float32).sum(axis=1) + x[:, 0], SHARES.astype("f8")),
        (lambda x: x.sum(axis=0), np.full((400_000, 3), 0.1, "f4")),
        (lambda x: (x * 0.1 - x / 10).astype(np.float32), LEVELS),
    ],
)
def test_results_that_rounding_decides_do_not_cause_a_fallback(function, x):
    compiled = tw.jit(function, strict=True)
    with tw.settings(tune="explore"):
        before = tw.stats()
        compiled(x)
    assert tw.stats().tunings > before.tunings and tw.stats().fallbacks == before.fallbacks


def test_a_probe_without_jitter_is_the_function_itself():
    def function(x, n):
        y = np.broadcast_to(x[40:2:-3, 1::2], (2, 13, 50)) * (n + 1)
        return y.argmax(), y.argmin(1), (y[0].T @ y[1]).reshape(-1).copy(), y.sum((0, 2)), x[:0]

    traced = trace(function, *flatten((X, 2), {}))
    np.testing.assert_equal(run_with_jitter(traced, None, X, 2), function(X, 2))


def test_ctrl_c_while_the_first_plan_is_entered_leaves_a_whole_record(monkeypatch):
    enter, compiled = Race.enter, tw.jit(lambda x: np.exp(x / 6000).sum(axis=1))

    def enter_and_stop(*arguments):
        enter(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Race, "enter", enter_and_stop)
    with pytest.raises(KeyboardInterrupt):
        compiled.tune(X)
    with tw.settings(tune="cache-only"):
        assert tw.jit(compiled.__wrapped__).plan(X).trace_summary.benchmark_count == 1
