"""A sound run replays alike, a meddled one names its task and element, and nothing is touched."""

import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import tunewright as tw

TOTALS = np.zeros(8)


@tw.kernel
def axpy(x, y, a):
    for i in tw.tiles(x.shape[0]):
        y[i] = y[i] + a * x[i]


@tw.kernel
def gather(x, where, out):
    for i in tw.grid(where.shape[0]):
        out[i] = x[where[i]]


@tw.kernel
def accumulate(x):
    for i in tw.tiles(x.shape[0]):
        TOTALS[i] = TOTALS[i] + x[i]


@tw.jit
def describe(x):
    return {"squares": x * x, "same": x, "sum": x.sum()}


@tw.jit
def halve(pair):
    pair["out"][...] = pair["in"] / 2


OPS = [axpy, gather, accumulate, describe, halve]


def logging(mode="once", **options):
    return tw.Megakernel(OPS, mode=mode, replay=True, **options)


def assert_replays(mk, *arrays):
    before = [array.tobytes() for array in arrays]
    outcome = mk.log.replay()
    assert outcome.ok and outcome.task is None, outcome.reason
    assert [array.tobytes() for array in arrays] == before


def test_the_log_has_the_order_of_completion_and_the_very_arguments():
    x, y, z = np.ones((3, 8))
    with logging(workers=1) as mk:
        mk.submit(axpy, x, y, 2.0, priority="low")
        mk.submit(axpy, y, z, a=3.0, priority="urgent")
        mk.submit("load", z, 3, priority="idle")
        assert len(mk.log) == 0
    assert [(task.number, task.op) for task in mk.log] == [(1, axpy), (0, axpy), (2, "load")]
    assert mk.log[0].args[0] is mk.log[1].args[1] is y
    assert mk.log[0].kwargs == {"a": 3.0} and mk.log[2].args[0] is z
    assert z[0] == 4  # In the order of submission it would be 10.
    assert_replays(mk, x, y, z)
    assert_replays(mk, x, y, z)


@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_overlapping_views_stay_so(mode):
    base, ones, last = np.arange(64.0), np.ones(16), ()
    views = [base[:16], base[8:24], base[30::-2], base[20:36], base.reshape(16, 4)[:, 1]]
    with logging(mode, slots=4) as mk:
        for view in views * 3:
            last = mk.submit(axpy, ones, view, 1.5, after=last)
            last = mk.submit(axpy, view, base[48:], 0.5, after=last) if view is views[1] else last
            last = mk.submit("atomic_add", base.view(np.int32), 19, 1, after=last)
    assert_replays(mk, base, ones)


def test_a_view_that_is_first_seen_while_part_of_it_is_being_written():
    base, ones = np.arange(12.0), np.ones(8)
    with logging() as mk:
        first = mk.submit(axpy, ones, base[:8], 1.0)
        base[2] = 50  # Meddling, which the later view must not take for an input.
        base[10] = 60
        mk.submit(describe, base, after=first)
    outcome = mk.log.replay()
    assert outcome.reason.startswith("task 0 (axpy): args[1][2] is 3.0, not 51.0 (1 of 8")


@pytest.mark.parametrize("mode", ["persistent", "once"])
@pytest.mark.parametrize("wait", ["result", "drain", "fence"])
def test_changes_between_tasks_are_inputs(mode, wait):
    x, y = np.zeros(8), np.zeros(8)
    with logging(mode) as mk:
        for turn in range(4):
            x[:], y[turn] = turn, -7
            ticket = mk.submit(axpy, x, y, 2.0)
            {"result": ticket.result, "drain": mk.drain, "fence": mk.submit("fence").result}[wait]()
    y[:] = np.nan
    assert_replays(mk, x, y)


def test_results_are_kept_as_they_were_and_can_be_passed_on():
    x, out = np.arange(8.0), np.zeros(8)
    with logging("persistent") as mk:
        squares = mk.submit(describe, x).result()["squares"]
        squares += 1
        mk.submit(halve, {"in": squares, "out": out})
    np.testing.assert_array_equal(out, (x * x + 1) / 2)
    assert_replays(mk, x, squares, out)


def test_captured_arrays_are_copied_too():
    TOTALS[:] = 1
    with logging() as mk:
        mk.submit(accumulate, np.arange(8.0))
        mk.submit(describe, TOTALS, after=mk.submit("fence"))
    np.testing.assert_array_equal(TOTALS, np.arange(8) + 1)
    assert_replays(mk, TOTALS)


def test_built_in_ops_and_batches():
    cells, other, rows = np.zeros((2, 3), np.int32), np.ones((2, 3), np.int32), np.zeros((5, 8))
    with logging(workers=1) as mk:
        mk.submit("store", cells, (1, -1), 5)
        mk.submit("cas", cells, (1, 2), 5, 6)
        mk.submit_many("atomic_add", [(cells, (0, 0), n) for n in range(4)])
        mk.submit("copy", other, cells)
        mk.submit_many(axpy, [(np.ones(8), row, 2.0) for row in rows])
        mk.submit("shutdown")
    assert len(mk.log) == 13 and other.tolist() == [[6, 0, 0], [0, 0, 6]]
    assert_replays(mk, cells, other, rows)


def test_a_wrong_row_cancels_its_batch_as_it_does_without_a_log():
    y = np.zeros(8)
    with logging() as mk, pytest.raises(TypeError, match="a row is a tuple"):
        mk.submit_many(axpy, [(np.ones(8), y, 1.0), np.ones((3, 8))])
    assert not y.any() and type(mk.log[0].error) is CancelledError


def test_a_global_is_replayed_as_each_task_found_it(monkeypatch):
    first, second, x = np.zeros(8), np.ones(8), np.arange(8.0)
    with logging() as mk:
        for totals in (first, second, first):
            monkeypatch.setitem(accumulate.__wrapped__.__globals__, "TOTALS", totals)
            mk.submit(accumulate, x).result()
        mk.submit(accumulate, x)
        first[7] = 0
    assert mk.log.replay().reason.startswith(
        "task 3 (accumulate): captured array[7] is 21.0, not 7"
    )
    np.testing.assert_array_equal(second, x + 1)


def test_the_first_task_to_differ_is_named_though_a_later_result_shows_it_first():
    x, y, z = np.ones((3, 8))
    with logging() as mk:
        mk.submit(axpy, x, z, 1.0).result()
        mk.submit(describe, y, after=mk.submit(axpy, x, y, 2.0))
        x[5] = 4
    outcome = mk.log.replay()
    assert not outcome and not outcome.ok and outcome.task is mk.log[1]
    assert outcome.reason == "task 1 (axpy): args[1][5] is 3.0, not 9.0 (1 of 8 values differ)"


def test_a_result_that_differs():
    x = np.ones(8)
    with logging() as mk:
        mk.submit(describe, x)
        x[6] = 3
    assert "task 0 (describe): result['squares'][6] is 1.0, not 9.0" in mk.log.replay().reason


def test_writers_in_a_row_are_both_named():
    cells = np.zeros(4, np.int64)
    with logging() as mk:
        mk.submit("store", cells, 0, 1).result()
        first = mk.submit(axpy, np.ones(4, np.int64), cells, 1)
        mk.submit(axpy, np.ones(2, np.int64), cells[1:3], 1, after=first)
        cells[2] = 7
    outcome = mk.log.replay()
    assert outcome.task.number == 2 and "last seen before task 1 (axpy)" in outcome.reason


@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_faults_recur_and_what_did_not_run_is_left_out():
    x, out = np.arange(8.0), np.zeros(8)
    with logging(workers=1) as mk:
        fault = mk.submit(gather, x, np.array([1, 99, 2]), out)
        mk.submit(axpy, x, out, 1.0, after=fault)
        assert mk.submit(axpy, out, x, 1.0).cancel()
        mk.tenant("late", quota=1).pause()
        held = mk.submit("noop", tenant="late")
        with pytest.raises(tw.Error, match="quota"):
            mk.submit(axpy, x, out, 1.0, tenant="late")
    assert held.done()
    errors = {task.number: type(task.error) for task in mk.log}
    assert errors == {0: tw.BoundsError, 1: tw.BoundsError, 2: CancelledError, 3: CancelledError}
    assert_replays(mk, x, out)


@pytest.mark.parametrize(
    ("logged", "run", "reason"), [(0, 99, "it succeeds, but raised"), (99, 0, "but did not")]
)
@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_a_fault_in_one_run_alone(logged, run, reason):
    where = np.array([logged])
    with logging() as mk:
        mk.submit(gather, np.ones(8), where, np.zeros(1))
        where[0] = run
    outcome = mk.log.replay()
    assert outcome.task.number == 0 and reason in outcome.reason and "BoundsError" in outcome.reason


@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_transfers_replay_without_their_files(tmp_path):
    source, target, x, last = tmp_path / "in", tmp_path / "out", np.zeros(16)[::2], ()
    np.arange(36.0).tofile(source)
    with logging("persistent", io=True) as mk:
        for offset in range(0, 5 * 64, 64):
            last = mk.submit(axpy, np.ones(8), x, 0.5, after=mk.read(source, x, offset, after=last))
            last = mk.write(target, x, offset, after=last)
    assert [type(task.error) for task in mk.log[-3:]] == [EOFError] * 3
    np.testing.assert_array_equal(np.fromfile(target), np.arange(32) + 0.5)
    source.unlink()
    target.write_bytes(b"precious")
    assert_replays(mk, x)
    assert target.read_bytes() == b"precious" and not source.exists()


def test_a_write_of_other_bytes(tmp_path):
    x = np.zeros((2, 3), np.int16)
    with logging(io=True) as mk:
        mk.write(tmp_path / "out", x)
        x[1, 1] = 4
    assert mk.log.replay().reason.startswith("task 0 (write): args[1][1, 1] is 0, not 4")


def test_several_producers():
    shared, rows = np.ones(8), np.zeros((4, 8))

    def produce(row):
        last = ()
        for turn in range(100):
            last = mk.submit(axpy, shared, row, 1.0, after=last)
            if turn % 7 == 0:
                last.result(30)
                row[turn % 8] = turn

    with logging("persistent", slots=8) as mk:
        producers = [threading.Thread(target=produce, args=(row,)) for row in rows]
        for producer in producers:
            producer.start()
        while any(producer.is_alive() for producer in producers):
            assert_replays(mk)
    assert sorted(task.number for task in mk.log) == list(range(400))
    assert_replays(mk, rows)


def test_python_is_not_run_again():
    calls = []

    @tw.jit
    def noisy(x):
        calls.append(np.random.random())
        return x + 1

    with pytest.warns(tw.FallbackWarning), tw.Megakernel([noisy], replay=True) as mk:
        mk.submit(noisy, np.ones(3)).result(30)
    count = len(calls)
    with pytest.raises(tw.Error, match=r"task 0 \(noisy\) cannot be replayed"):
        mk.log.replay()
    assert len(calls) == count


def test_without_the_option_nothing_is_loaded():
    script = (
        "import sys, tunewright as tw\n"
        "with tw.Megakernel() as mk: mk.submit('noop').result()\n"
        "print([name for name in sys.modules if name.endswith(('megakernel.io', '.replay'))])\n"
        "mk.log"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n" and "make the megakernel with replay=True" in done.stderr
