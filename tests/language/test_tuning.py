"""Tuning a kernel: on copies, against the interpreter, and unseen by the caller."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunewright as tw
from tunewright.language.candidates import KernelChoices
from tunewright.runtime.measuring import reports, usage

pytestmark = pytest.mark.usefixtures("empty_cache")


def double(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i] * 2


def total(x, out):
    for i in tw.grid(x.shape[0]):
        tw.atomic_add(out, 0, x[i])


def exploring():
    return tw.settings(tune="explore", budget=0.3)


def test_tune_leaves_the_arguments_alone_and_is_remembered(monkeypatch):
    monkeypatch.setattr("tunewright.language.tuning._LEAST_SECONDS", 60)  # For a busy machine.
    x, out = np.arange(5000.0), np.zeros(10000)[::2]
    record = tw.kernel(double).tune(x, out, budget=0.5)
    assert (record.name, record.source, record.winner.status) == ("double", "measured", "ok")
    assert "matched the interpreter at full size" in record.notes[0]
    assert not out.any()
    again = tw.kernel(double)
    assert again.tune(x, out, budget=0.5).source == "cache"
    by_name = {candidate.name: candidate for candidate in again.candidates(x, out)}
    with tw.settings(tune="cache-only"):
        winner = again.using(by_name[record.selected])
        assert again.compile(x, out).id == winner.compile(x, out).id


@pytest.mark.parametrize(
    ("mode", "tunings"), [("off", 0), ("cache-only", 0), ("auto", 0), ("explore", 1)]
)
def test_modes(mode, tunings):
    run, x, before = tw.kernel(double), np.arange(5000.0), tw.stats().tunings
    with tw.settings(tune=mode, budget=0.1):
        for _ in range(3):
            run(x, out := np.zeros(5000))
            np.testing.assert_array_equal(out, 2 * x)
    assert tw.stats().tunings - before == tunings


def test_auto_tunes_once_the_kernel_has_run_for_long(monkeypatch):
    monkeypatch.setattr(usage, "_BETWEEN_LOOKS", 1e-4)
    monkeypatch.setattr(usage, "WORTH_TUNING", 1e-2)
    run, x, out, before = tw.kernel(double), np.ones(5000), np.ones(5000), tw.stats().tunings
    with tw.settings(tune="auto", budget=0.1):
        for _ in range(40_000):
            run(x, out)
    assert tw.stats().tunings - before == 1


def test_an_atomic_sum_tuned_on_its_first_call():
    run, x = tw.kernel(total), np.ones(200_000, np.float32)
    with exploring():
        for _ in range(3):
            run(x, out := np.zeros(1, np.float32))
            assert out[0] == 200_000
    assert run.tune(x, out, budget=0.3).source == "cache"


def test_results_that_depend_on_order_keep_the_default():
    @tw.kernel
    def compact(x, count, out):
        for i in tw.grid(x.shape[0]):
            if x[i] % 3 == 0:
                out[tw.atomic_add(count, 0, 1)] = x[i]

    x, count, out = np.arange(90_000), np.zeros(1, int), np.zeros(30_000, int)
    with exploring():
        compact(x, count, out)
    np.testing.assert_array_equal(np.sort(out), x[::3])
    assert "order of its atomics" in compact.tune(x, count, out).notes[0]


def test_a_choice_that_writes_other_elements_is_wrong():
    @tw.kernel
    def half(out):
        start = tw.choice(0, 4)
        for i in tw.tiles(start, start + 4):
            out[i] = 0

    out = np.zeros(8)  # Unless it were spoilt, both choices would leave it alike.
    record = half.tune(out, budget=30)
    statuses = {(b.name.split()[-1], b.status) for b in record.benchmarks}
    assert statuses == {("choice=0", "ok"), ("choice=4", "wrong")}


def test_a_default_that_differs_from_the_interpreter_is_reported(monkeypatch):
    launch = KernelChoices.launch

    def faulty(self, candidate, arguments):
        *arrays, factor = arguments
        wrong = factor if self.backend.name == "interpreter" else np.float64(3)
        return launch(self, candidate, (*arrays, wrong))

    @tw.kernel
    def times(x, out, factor):
        for i in tw.tiles(x.shape[0]):
            out[i] = x[i] * factor

    monkeypatch.setattr(KernelChoices, "launch", faulty)
    with pytest.raises(tw.TuneError, match=r"than in the interpreter: out\[0\] is 3.0, not 2.0"):
        times.tune(np.ones(99), np.ones(99), 2.0)
    with exploring(), pytest.warns(RuntimeWarning, match="not tuned"):
        times(np.ones(99), np.ones(99), 2.0)


def test_rounding_that_a_kernel_magnifies_is_no_difference():
    @tw.kernel
    def residue(out):
        for i in tw.tiles(out.shape[0]):
            x = np.float32(0.37) * (i + 1).astype(np.float32)
            out[i] = (np.exp(np.log(x)) - x) * 1e6

    record = residue.tune(np.zeros(60, np.float32), budget=10)
    assert record.notes[0] == "the default matched the interpreter at full size"


def test_a_slow_interpreter_is_cut_short_and_the_record_says_so():
    @tw.kernel
    def spin(out, rounds):
        for i in tw.grid(out.shape[0]):
            value = i
            for _ in range(rounds):
                value = value * 3 + 1
            out[i] = value

    record = spin.tune(np.zeros(8, int), 10**6, budget=0.2)
    assert record.source == "measured"
    assert "not held against the interpreter" in record.notes[0]


def test_a_kernels_own_error_stays_its_own():
    run, x, out = tw.kernel(double), np.ones(99), np.ones(50)
    with pytest.raises((tw.BoundsError, tw.CompileError)):
        run.tune(x, out)
    with exploring(), pytest.raises((tw.BoundsError, tw.CompileError)):
        run(x, out)


def test_trials_print_nothing(capfd):
    @tw.kernel
    def chatty(out):
        for i in tw.grid(out.shape[0]):
            out[i] = i
            if i == 1:
                print("at", i)

    with exploring():
        chatty(np.zeros(500))
    assert capfd.readouterr().out == "at 1\n"


def test_kernels_are_reported():
    with exploring(), reports.collect() as collected:
        tw.kernel(double)(np.ones(500), np.ones(500))
    (report,) = collected
    assert (report.name, report.signature) == ("double", "float64[500], float64[500]")
    assert report.kernels[0].record.source == "measured"
    assert report.median_ns > 0


def test_a_plan_with_a_printing_validated_kernel_is_tuned_silently(capfd):
    @tw.kernel(mode="validate")
    def chatty(x, out):
        print("start")
        for i in tw.tiles(x.shape[0]):
            out[i] += x[i]

    compiled, out = tw.jit(lambda x, out: chatty(x * 2, out), strict=True), np.zeros(500)
    with exploring(), reports.collect() as collected:
        compiled(np.ones(500), out)
    assert capfd.readouterr().out == "start\n"
    assert (out == 2).all()
    assert [kernel.record.source for kernel in collected[0].kernels] == ["measured"] * 2


def test_eight_threads_each_get_their_result_from_one_tuning():
    run, before = tw.kernel(double), tw.stats().tunings
    inputs, outputs = np.arange(8.0)[:, None] * np.ones(5000), np.zeros((8, 5000))
    with exploring(), ThreadPoolExecutor(8) as pool:
        list(pool.map(run, inputs, outputs))
    np.testing.assert_array_equal(outputs, 2 * inputs)
    assert tw.stats().tunings - before == 1


def test_a_choice_in_an_unrolled_loop_is_one_choice():
    @tw.kernel
    def rows(x, out):
        for row in range(3):
            for i in tw.tiles(x.shape[1], size=tw.choice(8, 16)):
                out[row, i] = x[row, i] * 2
        for i in tw.tiles(x.shape[1], size=32):
            for row in (0, 1, 2):
                out[row, i] += tw.choice(1, 1.0)

    x, out = np.ones((3, 99)), np.zeros((3, 99))
    labels = {candidate.label for candidate in rows.candidates(x, out)}
    assert labels == {"choice=8,1", "choice=8,1.0", "choice=16,1", "choice=16,1.0"}


JOB = """
import numpy as np, tunewright as tw, helper

@tw.kernel
def apply(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = helper.step(x[i]) * helper.SCALE

apply(np.ones(5000), out := np.zeros(5000))
print(out.min(), out.max(), tw.stats().tunings)
"""


def test_processes_share_one_cache_until_a_helper_or_a_constant_is_edited(tmp_path, empty_cache):
    (tmp_path / "job.py").write_text(JOB)
    settings = {"TUNE": "explore", "BUDGET": "0.02", "CACHE_DIR": str(empty_cache)}
    env = os.environ | {f"TUNEWRIGHT_{key}": value for key, value in settings.items()}

    def run(helper, processes=1):
        (tmp_path / "helper.py").write_text(helper)
        command = [sys.executable, "-B", tmp_path / "job.py"]
        with ThreadPoolExecutor(processes) as pool:
            jobs = [
                pool.submit(subprocess.check_output, command, env=env) for _ in range(processes)
            ]
        return sorted(tuple(map(float, job.result().split())) for job in jobs)

    first = "SCALE = 2\ndef step(x): return x + 1"
    assert run(first, processes=8) == [(4, 4, 0)] * 7 + [(4, 4, 1)]
    assert run(first) == [(4, 4, 0)]
    assert run(first.replace("+ 1", "+ 2")) == [(6, 6, 1)]
    assert run(first.replace("= 2", "= 5")) == [(10, 10, 1)]


def test_in_jit_an_atomic_sum_and_disagreeing_halves_leave_no_trial_writes():
    @tw.kernel
    def half(out):
        start = tw.choice(0, 4)
        for i in tw.tiles(start, start + 4):
            out[i] = 1

    summed, x, out = tw.kernel(total), np.ones(200_000, np.float32), np.zeros(8)
    compiled = tw.jit(lambda x, into: summed(x * 2, into), strict=True)
    with exploring():
        for _ in range(2):
            compiled(x, into := np.zeros(1, np.float32))
            assert into[0] == 400_000
    record = tw.jit(lambda out: half(out), strict=True).tune(out, budget=30)
    (own,) = record.kernels
    assert {b.status for b in own.benchmarks if "choice=4" in b.name} == {"wrong"}
    assert not out.any()
