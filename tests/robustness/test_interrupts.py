"""Ctrl-C. Real signals and endless kernels need a process of their own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tunewright as tw


def run(*cases):
    subprocess.run([sys.executable, Path(__file__).with_name("interrupted.py"), *cases], check=True)


def test_an_endless_kernel_stops_unless_the_signal_is_not_meant_for_it():
    run(
        "first_and_warm_calls",
        "after_a_notebook_has_set_the_handler_again",
        "a_handler_of_the_programs_own_stops_nothing",
        "another_threads_kernel_goes_on",
        "a_forked_child",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "a_worker_that_loops_while_the_caller_waits",
        "counted_loops",
        "a_jit_function_with_many_groups",
        "a_graph_of_tasks",
        "while_tuning",
    ],
)
def test_ctrl_c(case):
    run(case)


@pytest.mark.slow
def test_an_artifact_stops_in_a_process_that_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("export")
    run("a_loaded_artifact")


def test_a_loop_along_an_array_does_not_look_for_it():
    @tw.kernel
    def rows(ends, x, out):
        for i in tw.grid(out.size):
            level = 0.0
            for k in range(ends[i]):
                level = level * 0.5 + x[k]
            out[i] = level

    source = rows.compile(np.ones(99, int), np.ones(99), np.ones(99)).source
    assert source.count("load volatile") == 1  # Before each group.


def test_a_message_that_would_overrun_the_fault_record_is_refused():
    @tw.kernel
    def check(n, out):
        assert n < 0, f"{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}{n}"
        out[0] = n

    with pytest.raises(tw.CompileError, match="15 run-time values"):
        check(1, np.zeros(1))
