"""Real child processes. Only hangs meet the real clock, and they never end by themselves."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from tunewright.support.errors import ConfigError, TuneError
from tunewright.tuning import Candidate, TuningRecord
from tunewright.tuning.options import Measuring
from tunewright.tuning.search import search
from tunewright.tuning.timing.workbench import make_workbench

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


@pytest.fixture(autouse=True)
def no_child_is_left(monkeypatch):
    children, fork = [], os.fork

    def spy():
        children.append(fork())
        return children[-1]

    monkeypatch.setattr(os, "fork", spy)
    yield
    for pid in children:
        with pytest.raises(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


def tune(functions, reference=np.negative, budget=20.0, timeout=None):
    candidates = [Candidate(name, lambda run=run: run) for name, run in functions.items()]
    measuring, clock = Measuring(isolate=True, timeout=timeout, samples=3), time.perf_counter_ns
    bench = make_workbench(reference, (np.arange(4.0),), None, 1, clock, measuring)
    blank = TuningRecord("f", "key", "cpu", candidates[0].name, "", "declared")
    return search(blank, candidates, None, bench, budget, clock, measuring)


def hang(x):
    threading.Event().wait()


def crash(x):
    os.kill(os.getpid(), signal.SIGSEGV)


def test_a_fault_costs_only_its_candidate():
    calls = []

    def crashes_later(x):
        calls.append(x)
        return crash(x) if len(calls) > 1 else -x

    functions = {
        "right": lambda x: -x,
        "hangs": hang,
        "crashes": crash,
        "exits": lambda x: os._exit(3),
        "raises": lambda x: 1 / 0,
        "wrong": lambda x: x,
        "crashes later": crashes_later,
        "last": np.negative,
    }
    record, _ = tune(functions, timeout=1.0)
    found = {each.name: f"{each.status}: {each.reason}" for each in record.benchmarks}
    assert found["hangs"] == "timeout: it was stopped after 1 s"
    assert found["crashes"] == found["crashes later"] == "failed: its process was killed by SIGSEGV"
    assert found["exits"] == "failed: its process exited with status 3"
    assert found["raises"] == "failed: ZeroDivisionError: division by zero"
    assert [found[name][:2] for name in ("right", "wrong", "last")] == ["ok", "wr", "ok"]
    assert record.selected in ("right", "last") and not calls


@pytest.mark.parametrize("timeout", [None, 3600])
def test_the_budget_ends_a_hang(timeout):
    record, _ = tune({"right": np.negative, "hangs": hang}, budget=1.5, timeout=timeout)
    assert (record.selected, record.benchmarks[1].status) == ("right", "timeout")


@pytest.mark.parametrize(
    ("reference", "budget", "message"),
    [(hang, 0.2, "did not finish"), (crash, 20, "SIGSEGV"), (lambda x: x[9], 20, "IndexError")],
)
def test_a_failing_reference_is_an_error(reference, budget, message):
    with pytest.raises(TuneError, match=f"The reference.*{message}"):
        tune({"right": np.negative}, reference, budget)


def test_ctrl_c_stops_the_child_and_keeps_the_best_so_far():
    def interrupts(x):
        os.kill(os.getppid(), signal.SIGINT)
        hang(x)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        record, interrupted = tune({"right": np.negative, "interrupts": interrupts})
    finally:
        signal.signal(signal.SIGINT, before)
    assert interrupted and record.selected == "right"


def test_without_fork_it_is_refused(monkeypatch):
    monkeypatch.delattr(os, "fork")
    with pytest.raises(ConfigError, match=r"needs os\.fork"):
        tune({"right": np.negative})
