"""The megakernel strategy as its user meets it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal

import tunewright as tw
from tests.runtime.tasks import programs
from tests.runtime.tasks.programs import add_one, arguments, mirror, outcome, shifted, through
from tunewright.graph.measuring import contest
from tunewright.runtime.measuring.launch_tuning import LaunchChoices
from tunewright.runtime.tasks import launch
from tunewright.tuning.timing.race import Race


def as_tasks(function, **options):
    return tw.jit(function, strategy="megakernel", **options)


def launches_of(function, *args):
    before = tw.stats().launches
    function(*args)
    return tw.stats().launches - before


@tw.kernel
def check_positive(x, out):
    for i in tw.grid(len(x)):
        assert x[i] >= 0, "negative"
        out[i] = x[i]


@tw.kernel
def check_in_two_loops(x, out):
    for i in tw.tiles(len(x)):
        out[i] = x[i]
    for j in tw.grid(len(x)):
        assert x[j] >= 0, "negative"


def test_a_call_is_one_launch_of_the_default_plans_kernels():
    in_turn, function = tw.jit(programs.transposes), as_tasks(programs.transposes)
    assert launches_of(in_turn, *arguments()) > 1
    compiles = tw.stats().compiles
    assert [launches_of(function, *arguments()) for _ in range(4)] == [1] * 4
    assert tw.stats().compiles == compiles


def test_the_plan_tells_of_tasks_and_compiles_nothing(many_parts, empty_cache):
    def function(x):
        return through(mirror, x * 5 - 11)[::-1].sum()

    compiles = tw.stats().compiles
    plan = as_tasks(function).plan(np.zeros(999, np.int16))
    calls = sum(kernel.launches for kernel in plan.kernels)
    assert plan.strategy == "megakernel" and tw.stats().compiles == compiles
    (line,) = (line for line in str(plan).splitlines() if line.startswith("one launch"))
    assert f"{calls} kernel calls as" in line and "counters, on 3 threads" in line
    assert "one launch" not in str(tw.jit(function).plan(np.zeros(999, np.int16)))


def test_numbers_stay_run_time_values(many_parts):
    def function(x, by, scale):
        shifted(through(add_one, x), by, out := np.empty_like(x[:500]))
        return out * scale

    compiled, x = as_tasks(function, strict=True), np.arange(1000)
    compiled(x, 2, 3.5)
    compiles = tw.stats().compiles
    for by in (3, 77, 500):
        assert_equal(compiled(x, by, by / 4), (x[by : by + 500] + 1) * (by / 4))
    assert tw.stats().compiles == compiles


@pytest.mark.filterwarnings("ignore::tunewright.FallbackWarning")
def test_a_numpy_step_splits_the_plan(many_parts):
    def function(x, m):
        kept = through(add_one, x)
        return through(mirror, np.sort(through(mirror, kept))) + kept

    compiled = as_tasks(function)
    for seed in range(3):
        assert_equal(outcome(compiled, seed), outcome(function, seed))
    assert launches_of(compiled, *arguments()) == 3


def test_prints_keep_their_order(capsys):
    @tw.kernel
    def show(x):
        print(x[0])

    def function(x):
        for _ in range(2):
            show(x := through(add_one, through(add_one, x)))

    as_tasks(function)(np.zeros(50, np.int64))
    assert capsys.readouterr().out.split() == ["2", "4"]


@pytest.mark.parametrize("device", ["interpreter", "webgpu"])
def test_other_devices_launch_the_kernels_in_turn(device):
    def function(x):
        return through(mirror, x + 1)

    x = np.arange(40, dtype=np.float32)
    compiled, in_turn = as_tasks(function, device=device), tw.jit(function, device=device)
    assert_equal(compiled(x), x[::-1] + 2)
    assert launches_of(compiled, x) == launches_of(in_turn, x) > 1


def test_without_the_scheduler_kernels_run_in_turn(monkeypatch):
    monkeypatch.setattr(launch, "_scheduler", lambda: None)
    assert_equal(outcome(as_tasks(programs.mirrors)), outcome(programs.mirrors))


@pytest.mark.parametrize("order", ["threads", "latest first"])
@pytest.mark.parametrize("check", [check_positive, check_in_two_loops])
def test_the_first_fault_is_raised_and_no_later_write_is_made(
    order, check, many_parts, run_in_order
):
    def function(x, indices, log):
        checked = through(check, through(add_one, x))
        taken = through(add_one, x[indices])
        add_one(log, log)
        return checked, taken

    def error_of(compiled, *args):
        with pytest.raises((AssertionError, IndexError)) as caught:
            compiled(*args)
        return type(caught.value), str(caught.value)

    if order != "threads":
        run_in_order(max)
    compiled, in_turn = as_tasks(function, strict=True), tw.jit(function, strict=True)
    x, indices, log = np.arange(500), np.arange(300), np.zeros(100)
    bad_x, bad_indices = np.where(x == 400, -9, x), np.where(indices == 7, 500, indices)
    for turn in range(1, 5):
        for args in ((bad_x, indices), (x, bad_indices), (bad_x, bad_indices)):
            assert error_of(compiled, *args, log) == error_of(in_turn, *args, log.copy())
        assert_equal(compiled(x, indices, log), (x + 1, indices + 1))
        assert_equal(log, turn)


def test_an_index_that_the_shapes_put_out_of_range_stops_later_writes(many_parts, run_in_order):
    def function(x, log):
        add_one(x[1:], out := np.empty_like(x))
        add_one(log, log)
        return out

    run_in_order(max)
    with pytest.raises(tw.BoundsError):
        as_tasks(function, strict=True)(np.zeros(100), log := np.zeros(100))
    assert not log.any()


def test_an_unchecked_kernel_waits_for_an_earlier_check(many_parts, graphs):
    @tw.kernel(mode="unchecked")
    def take(x, indices, out):
        for i in tw.grid(len(out)):
            out[i] = x[indices[i]]

    def function(x, indices):
        check_positive(indices, checked := np.empty_like(indices))
        take(x, indices, out := np.empty_like(x))
        return checked, out

    x = np.arange(500)
    assert_equal(as_tasks(function, strict=True)(x, x[::-1]), (x[::-1], x[::-1]))
    free = [task for task in graphs[0].tasks if not task.after]
    assert {piece.launch for task in free for piece in task.pieces} == {0}


def test_it_is_one_task_of_a_ring(many_parts):
    function = as_tasks(programs.stencil_in_place, strict=True)
    expected, given = outcome(programs.stencil_in_place), arguments()
    with tw.Megakernel([function]) as ring:
        assert_equal((ring.submit(function, *given).result(timeout=30), given), expected)


def test_threads_may_call_it_at_once(many_parts):
    function = as_tasks(programs.products)
    expected = [outcome(programs.products, seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(lambda seed: outcome(function, seed), range(40))), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
def test_a_forked_child_runs_it():
    script = """
import os, numpy as np, tunewright as tw
function = tw.jit(lambda x: (x - x.mean()).max(), strategy="megakernel")
x = np.arange(2.0**20)
wanted = [function(x) for _ in range(3)][-1]
if not (child := os.fork()):
    os._exit(int(function(x) != wanted))
print(wanted, os.waitpid(child, 0)[1])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert printed.split() == ["524287.5", "0"]


@pytest.fixture
def brief_races(empty_cache, monkeypatch):
    rank = LaunchChoices._rank
    monkeypatch.setattr(LaunchChoices, "_rank", lambda self: rank(self)[:1])
    monkeypatch.setattr(Race, "finish", lambda self: None)


def test_the_tuner_can_choose_it(brief_races, monkeypatch):
    def winner(self):
        working = self._working()
        return next((r for r in working if "megakernel" in r.name), working[0] if working else None)

    def centred(x):
        return x - x.mean()

    monkeypatch.setattr(Race, "winner", winner)
    x = np.arange(2.0**17)
    assert tw.jit(centred, strict=True).tune(x, budget=1e6).selected == "megakernel"
    with tw.settings(tune="cache-only"):
        function = tw.jit(centred, strict=True)
        assert_equal(function(x), centred(x))
        assert launches_of(function, x) == 1 and function.plan(x).strategy == "megakernel"


def test_one_kernel_is_not_timed_again_as_tasks(brief_races, monkeypatch):
    tried, trial = [], contest.Contest._trial
    monkeypatch.setattr(contest.Contest, "_trial", lambda s, p: tried.append(p) or trial(s, p))
    record = tw.jit(lambda x: x + 1, strict=True).tune(np.ones(99), budget=1e6)
    (twin,) = (each for each in record.benchmarks if each.name == "megakernel")
    assert "same kernels" in twin.reason and len(tried) == 1
