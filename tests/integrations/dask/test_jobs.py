import threading

import numpy as np
import pytest

import tunewright as tw
from tunewright.integrations.dask.jobs import Collector, unpacked
from tunewright.tuning import offers

GRID = np.arange(24.0).reshape(4, 6)


def jobs_of(tmp_path, calls):
    collector = Collector(tmp_path, tmp_path)
    with offers.taken_by(collector.take):
        calls()
    return collector.jobs


def added(x, y=1.0):
    return x + y


@pytest.mark.parametrize(
    "x", [GRID.T, GRID[::-1, 1::2], np.broadcast_to(GRID[:, :1], (3, 4, 5)), GRID[:, :3]]
)
def test_arguments_keep_their_layout(tmp_path, x):
    (job,) = jobs_of(tmp_path, lambda: tw.jit(added)(x))
    _, (sent,), _ = unpacked(job.file.read_bytes())
    assert sent.strides == x.strides and np.array_equal(sent, x)


def test_arrays_stay_on_their_device(tmp_path, card):
    (job,) = jobs_of(tmp_path, lambda: tw.jit(added)(tw.to_device(GRID, "card")))
    _, (sent,), _ = unpacked(job.file.read_bytes())
    assert sent.memory is card and np.array_equal(np.asarray(sent), GRID)


def test_there_is_one_job_for_each_key_with_the_arguments_before_the_call(tmp_path):
    @tw.kernel
    def doubled(x, /, *, by=2):
        for i in tw.tiles(x.shape[0]):
            x[i] *= by

    def calls():
        doubled(np.ones(1000)), doubled(np.ones(1001)), doubled(np.ones(1000, np.float32))
        with tw.settings(threads=77):
            doubled(np.ones(4))

    first, _, third = jobs_of(tmp_path, calls)
    _, (x,), kwargs = unpacked(first.file.read_bytes())
    assert (x == 1).all() and kwargs == {"by": 2}
    assert (first.setup.settings, third.setup.settings) == ((), (("threads", 77),))


def test_the_projects_own_settings_go_with_its_jobs(tmp_path):
    with tw.settings(blas=False):
        (job,) = jobs_of(tmp_path, lambda: tw.jit(added)(GRID))
    assert job.setup.settings == (("blas", False),)


def test_a_call_that_cannot_be_pickled_still_runs(tmp_path):
    function = tw.autotune([lambda lock: lock.acquire()])
    lock = threading.Lock()
    (job,) = jobs_of(tmp_path, lambda: function(lock))
    assert lock.locked() and "cannot be pickled" in job.problem


@pytest.mark.parametrize("step", [1, 2])
def test_one_view_under_two_names_stays_one(tmp_path, step):
    @tw.kernel
    def doubled(x, out):
        for i in tw.tiles(x.shape[0]):
            out[i] = x[i] * 2

    x = np.ones(100)
    (job,) = jobs_of(tmp_path, lambda: doubled(x[::step], x[::step]))
    _, (first, second), _ = unpacked(job.file.read_bytes())
    assert first is not second and first.__array_interface__ == second.__array_interface__


def test_a_functions_own_budget_is_not_taken_for_the_tunings(tmp_path):
    (job,) = jobs_of(tmp_path, lambda: tw.jit(lambda x, budget=1.0: x * budget)(GRID, budget=9e9))
    assert "pass the function's by position" in job.problem
