"""The life of a tuning record, for jit functions and kernels alike."""

import errno
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.native.kernel import NativeKernel
from tunewright.graph.measuring import timing
from tunewright.language import tuning as kernel_tuning
from tunewright.runtime import compile_cache
from tunewright.runtime.measuring import launch_tuning, usage
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.support.store import open_store, sections
from tunewright.tuning import progress
from tunewright.tuning.records import archive
from tunewright.tuning.timing.race import Race

X = np.arange(6000.0).reshape(60, 100)
PINNED = "heuristic-baseline"


def add_in_numpy(x, out):
    out += (x + 1).sum(axis=1)


def add_in_tiles(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] += (x[i, :] + 1).sum(axis=1)


@pytest.fixture(params=["jit", "kernel"])
def make(request, empty_cache):
    """Makes a new function that adds row sums to its second argument."""
    with tw.settings(tune="explore", budget=0.02):
        if request.param == "jit":
            yield lambda: tw.jit(add_in_numpy, strategy=PINNED, strict=True)
        else:
            yield lambda: tw.kernel(add_in_tiles)


def call(function, x=X, times=1):
    """Checks that each request runs once, and gives the number of tunings."""
    before = tw.stats().tunings
    for _ in range(times):
        function(x, out := np.zeros(len(x)))
        assert_array_equal(out, (x + 1).sum(axis=1))
    return tw.stats().tunings - before


def selected(function, x=X):
    """The name of the candidate that a call would run."""
    out = np.zeros(len(x))
    if hasattr(function, "plan"):
        return function.plan(x, out).kernels[0].selected.name
    return function._prepare(function._source.bind((x, out), {})).selected.name


def kernel_records():
    return [each for each in archive.all_records() if each.name == launch_tuning.TUNER_NAME]


def of_kernel(record):
    """A function's record holds that of its one kernel."""
    return record.kernels[0] if record.kernels else record


def store_winner(function, name=None, x=X, **changes):
    """Stores a record in which every candidate is sound, and the last or the named one has won."""
    before = {record.key for record in kernel_records()}
    function.tune(x, np.zeros(len(x)))
    (record,) = [each for each in kernel_records() if each.key not in before]
    sound = {"status": "ok", "median_ns": 1e6, "sample_count": 5}
    benchmarks = tuple(each._replace(**sound | changes) for each in record.benchmarks)
    assert len(benchmarks) > 1
    record = record._replace(selected=name or benchmarks[-1].name, benchmarks=benchmarks)
    archive.save(record)
    launch_tuning._tuner.clear()
    return record


def stored_benchmark(name):
    return next(each for each in kernel_records()[0].benchmarks if each.name == name)


def test_a_new_key_tries_its_neighbours_winner_right_after_the_default(make, empty_cache):
    near, new = np.ones((3000, 100)), np.ones((9000, 100))
    with tw.settings(cache_dir=empty_cache / "other"):
        records = [of_kernel(make().tune(x, x[:, 0] * 0)) for x in (near, new)]
    offered = [[each.name for each in record.benchmarks] for record in records]
    shared = [name for name in offered[1][2:] if name in offered[0]]
    store_winner(make(), x=X)
    store_winner(make(), shared[-1], near)
    tried = []

    def note(event):
        tried.append(event.candidate)
        if len(tried) > 3:
            raise KeyboardInterrupt

    with progress.listen(note), pytest.raises(KeyboardInterrupt):
        make().tune(new, np.zeros(9000), budget=30)
    assert tried[1:3] == [offered[1][0], shared[-1]]


@pytest.mark.parametrize(
    "field", ["summary", "index", "tile", "threads", "score", "bytes_per_group", "ops_per_group"]
)
def test_a_record_is_refused_unless_all_its_details_match(make, field):
    record = store_winner(make())
    assert selected(make()) == record.selected
    details = {**record.winner.details, field: [record.winner.details[field]]}
    archive.save(record._replace(benchmarks=(record.winner._replace(details=details),)))
    launch_tuning._tuner.clear()
    function = make()
    assert selected(function) == record.declared
    if hasattr(function, "plan"):
        assert f"{record.selected}: its {field} was" in str(function.plan(X, np.zeros(60)))
    assert call(function) == 1


def test_a_record_without_samples_is_refused(make):
    record = store_winner(make(), sample_count=0)
    function = make()
    assert selected(function) == record.declared
    if hasattr(function, "plan"):
        assert "no samples" in function.plan(X, np.zeros(60)).kernels[0].refusal


def test_a_winner_that_cannot_be_loaded_gives_way(make, monkeypatch):
    record, load, failures = store_winner(make()), CpuBackend.load, [OSError("no room")]

    def fail_once(self, compiled):
        if failures:
            raise failures.pop()
        return load(self, compiled)

    compile_cache._loaded.clear()
    monkeypatch.setattr(CpuBackend, "load", fail_once)
    assert call(make()) == 0
    assert selected(make()) == record.ranking()[1]
    assert "no room" in stored_benchmark(record.selected).reason


def test_a_winner_that_fails_a_request_is_banned_and_nothing_is_replayed(make, monkeypatch):
    record, other, launch = store_winner(make()), make(), NativeKernel.launch
    call(other, times=3)

    def fail_late(*arguments):
        launch(*arguments)
        raise tw.DeviceError("lost")

    with monkeypatch.context() as patch, pytest.raises(tw.DeviceError, match="lost"):
        before = tw.stats().launches
        patch.setattr(NativeKernel, "launch", fail_late)
        make()(X, np.zeros(60))
    assert tw.stats().launches == before + 1
    assert stored_benchmark(record.selected).banned
    assert other._Dispatcher__state[1] == []
    assert selected(other) == record.ranking()[1] and call(other) == 0


@pytest.mark.parametrize("in_jit", [False, True])
@pytest.mark.parametrize("warm", [False, True])
def test_only_failures_that_are_not_the_users_ban(empty_cache, monkeypatch, in_jit, warm):
    @tw.kernel
    def gather(x, at, out):
        for i in tw.grid(at.shape[0]):
            assert at[i] != 7
            out[i] = x[at[i]]

    run = tw.jit(lambda *arrays: gather(*arrays), strict=True) if in_jit else gather
    x, out = np.ones(99), np.ones(99)

    def fail(index, error):
        usage.forget_all()
        for _ in range(3 * warm):
            run(x, np.full(99, 0), out)
        with pytest.raises(error):
            run(x, np.full(99, index), out)
        return any(each.banned for each in kernel_records()[0].benchmarks)

    with tw.settings(tune="cache-only"):
        run.tune(x, np.full(99, 0), out, budget=0.02)
        assert not fail(99, tw.BoundsError) and not fail(7, AssertionError)
        monkeypatch.setattr(NativeKernel, "failure", lambda *_: MemoryError())
        assert fail(99, MemoryError)


@pytest.fixture
def pace(monkeypatch):
    """Every call is looked at, and takes `real` nanoseconds; on copies it takes `trial`."""
    pace, run = SimpleNamespace(now=0, real=1e6, trial=1e6), usage.run_bound

    def timed(program, bound):
        pace.now += pace.real
        return run(program, bound)

    monkeypatch.setattr(usage, "_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(usage, "_clock", lambda: pace.now)
    monkeypatch.setattr(usage, "run_bound", timed)
    for module in (timing, kernel_tuning):
        monkeypatch.setattr(module, "median_ns", lambda *_: pace.trial)
    return pace


@pytest.mark.parametrize(
    ("mode", "real", "trial", "tunings"),
    [
        ("auto", 5e6, 5e6, 1),
        ("explore", 5e6, 5e6, 1),
        ("cache-only", 5e6, 5e6, 0),
        ("auto", 1.5e6, 5e6, 0),
        ("auto", 5e6, 1.5e6, 0),
    ],
)
def test_a_winner_that_turns_slow_is_tuned_again(make, pace, mode, real, trial, tunings):
    store_winner(make())
    with tw.settings(tune=mode):
        assert call(function := make(), times=20) == 0
        pace.real, pace.trial = real, trial
        assert call(function, times=40) == tunings


def test_a_larger_member_of_the_size_class_may_take_longer(make, pace):
    store_winner(make(), x=X[:17])
    pace.real = pace.trial = 5e6
    assert call(function := make(), X, times=20) == 0
    assert call(function, X[:17], times=20) == 1


def test_calls_between_looks_stay_native(make, monkeypatch):
    store_winner(make())
    monkeypatch.setattr(usage, "_BETWEEN_LOOKS", 1e6)
    call(function := make(), times=3)
    monkeypatch.setattr(function, "_miss", None)
    assert call(function, times=100) == 0


def test_callers_do_not_wait_for_another_thread_and_take_up_its_result(make, monkeypatch):
    begun, go_on, function = threading.Event(), threading.Event(), make()
    monkeypatch.setattr(Race, "winner", lambda self: self.runners[-1])
    monkeypatch.setattr(Race, "finish", lambda self: None)

    def hold(event):
        begun.set()
        assert go_on.wait(30)

    used, launch = [], LaunchChoices.launch
    with progress.listen(hold), ThreadPoolExecutor(1) as pool:
        tuning = pool.submit(make().tune, X, np.zeros(60), budget=30)
        try:
            assert begun.wait(30) and call(function, times=5) == 0
        finally:
            go_on.set()
    spy = lambda self, c, arguments: used.append(c.name) or launch(self, c, arguments)  # noqa: E731
    monkeypatch.setattr(LaunchChoices, "launch", spy)
    assert call(function, times=8) == 0
    record = of_kernel(tuning.result())
    assert used[-1] == record.selected != record.declared


def test_callers_do_not_wait_for_another_process(make, empty_cache):
    kind = "kernel(test.add_in_tiles)"
    if hasattr(make(), "plan"):
        kind = "jit(test.add_in_numpy, strategy=test.PINNED)"
    program = f"""
import sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
import test_launch_tuning as test, tunewright as tw
with test.progress.listen(lambda event: event.kind == "started" and input("tuning\\n")):
    tw.{kind}.tune(test.X, test.np.zeros(60), budget=0.02)
"""
    env, pipe = os.environ | {"TUNEWRIGHT_CACHE_DIR": str(empty_cache)}, subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", program], env=env, stdin=pipe, stdout=pipe
    ) as other:
        assert other.stdout.readline() == b"tuning\n"
        assert call(function := make(), times=5) == 0
        other.communicate(b"\n", timeout=60)
    assert call(function, times=8) == 0
    assert function.tune(X, np.zeros(60)).source == "cache"


def test_compare_all_checks_every_candidate_on_every_call(make, monkeypatch):
    function, launch, names = make(), LaunchChoices.launch, []
    idle = SimpleNamespace(launch=lambda *_: None, native_entry=None)

    def spy(self, candidate, arguments):
        made = launch(self, candidate, arguments)
        if candidate is not self.candidates[-1] or self.backend.name == "interpreter":
            return made
        names.append(candidate.name)
        return made._replace(kernel=idle) if len(names) > 3 else made

    monkeypatch.setattr(LaunchChoices, "launch", spy)
    with tw.settings(tune="off", compare_all=True):
        call(function, times=3)
        assert len(names) == 3
        with pytest.raises(tw.TuneError, match=f"disagree.*\n  {names[0]}: "):
            function(X - 9, out := np.zeros(60))
    assert not out.any()


def test_no_tuning_starts_inside_an_autotune_trial(make):
    function, events = make(), []

    def compiled(x):
        function(x, out := np.zeros(len(x)))
        return out

    outer = tw.autotune([compiled], reference=lambda x: (x + 1).sum(axis=1), name="outer")
    with progress.listen(events.append):
        outer.tune(X)
    assert {event.name for event in events} == {"outer"}
    with progress.listen(events.append):
        assert call(function) == 1
    assert events[-1].title == function.__name__


@pytest.mark.parametrize(("mode", "counter"), [("auto", "compiles"), ("explore", "tunings")])
@pytest.mark.slow
def test_a_thousand_row_counts(make, monkeypatch, mode, counter):
    monkeypatch.setattr(usage, "_clock", iter(range(0, 10**12, 100_000)).__next__)
    compile_cache._loaded.clear()
    function, x, before = make(), np.ones((1000, 40)), tw.stats()
    with tw.settings(tune=mode, budget=0.001):
        for rows in range(1, 1001):
            call(function, x[:rows])
    assert 0 < getattr(tw.stats(), counter) - getattr(before, counter) <= 12


def test_trials_keep_strides_and_overlap(make):
    memory = np.zeros((60, 202))
    x, out = memory[:, :200:2], memory[::-1, 201]
    x[...] = X
    before = tw.stats().tunings
    make()(x, out)
    assert tw.stats().tunings == before + 1
    assert_array_equal(out, (X + 1).sum(axis=1))
    assert call(make(), np.broadcast_to(X[0], (60, 100))) == 1
    assert {b.status for r in kernel_records() for b in r.benchmarks} <= {"ok", "skipped"}


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-9], lambda d: d[:-9] + bytes([d[-9] ^ 1]) + d[-8:]]
)
def test_damaged_code_and_records_are_rebuilt(make, damage):
    call(make())
    for entry in (entry for section in sections() for entry in open_store(section).entries()):
        entry.path.write_bytes(damage(entry.path.read_bytes()))
    for memory in (compile_cache._loaded, compile_cache._candidates, launch_tuning._tuner):
        memory.clear()
    before = tw.stats().compiles
    assert call(make()) == 1 and tw.stats().compiles > before
    assert len(kernel_records()) == 1


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC, None])
def test_an_unusable_cache_costs_one_warning_and_one_tuning(make, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("tunewright.support.store._warned", {})
    if code:
        monkeypatch.setattr("tunewright.support.store._open_private", refuse)
    else:
        monkeypatch.setattr("tunewright.support.store.cache_folder", lambda: None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert (call(make(), times=2), call(make())) == (1, 0)
    assert len(caught) == 1 and "cache folder" in str(caught[0].message)
