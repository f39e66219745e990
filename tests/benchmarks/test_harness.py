import os
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness import memory, tables, timing
from benchmarks.harness.process import Worker, WorkerError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SERVED = """
import os, threading
class Served:
    def pid(self):
        print("noise")
        return os.getpid()
    def divide(self, by): return 6 / by
    def crash(self): os._exit(9)
    def hang(self): threading.Event().wait()
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "served.py").write_text(SERVED)
    return lambda **options: Worker("served:Served", {"PYTHONPATH": str(tmp_path)}, **options)


@linux_only
def test_worker_is_stopped_between_calls_and_gone_after(start):
    with start() as worker:
        pid = worker.call("pid")
        assert os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOWAIT).si_code == os.CLD_STOPPED
        assert worker.call("divide", by=2) == 3
    assert not Path(f"/proc/{pid}").exists()


def test_worker_outlives_an_exception_and_reports_its_death(start):
    with start() as worker:
        with pytest.raises(WorkerError, match=r"^ZeroDivisionError"):
            worker.call("divide", by=0)
        for method in ("crash", "pid"):
            with pytest.raises(WorkerError, match="status 9"):
                worker.call(method)


def test_worker_that_hangs_is_ended(start):
    with start(timeout=0.3) as worker, pytest.raises(WorkerError, match="no answer"):
        worker.call("hang")


@pytest.mark.parametrize("cost", [1e-6, 0.5])
def test_timer_gives_the_time_of_one_call(monkeypatch, cost):
    clock = [0.0]

    def read_clock():
        clock[0] += 1e-6  # Without batching, this would double the short call's time.
        return clock[0]

    def call(seconds):
        clock[0] += seconds

    monkeypatch.setattr(timing, "perf_counter", read_clock)
    samples = timing.Timer(call, [cost]).round(0.01)
    assert samples
    assert samples == pytest.approx([cost] * len(samples), rel=0.02)


def test_rounds_alternate():
    assert "".join(timing.alternate("abc", 3)) == "abcbcacab"


@linux_only
def test_peak_sees_a_temporary_that_is_gone_by_the_end():
    size = 64 * 2**20
    assert 0.9 * size < memory.peak_growth(lambda: np.ones(size, np.uint8).sum()) < 1.2 * size
    assert memory.peak_growth(int) < 0.1 * size


def test_table_drops_empty_columns():
    text = tables.table(["name", "none", "time"], [["gelu", "", tables.duration(0.0009996)]])
    assert text.splitlines() == ["| name |    time |", "| ---- | ------: |", "| gelu | 1.00 ms |"]
