"""The worker pool, driven by kernels that are written in the native subset."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native import pool
from tunewright.backends.cpu.native.kernel import NativeKernel
from tunewright.backends.cpu.native.subset import acquire, address, replace
from tunewright.backends.cpu.native.translate import translate
from tunewright.backends.cpu.targets import host_target

VISITS, GROUPS, SCRATCH_BYTES, FAILING = 3, 4, 6, 7


def visit_entry(words):
    return words[0](visit, words, words[GROUPS], words[1], words[SCRATCH_BYTES])


def visit(words, begin, end, scratch):
    """Adds 1 to each group's word, and faults if scratch is misaligned, stale or shared."""
    if words[SCRATCH_BYTES]:
        if scratch & 63 or (scratch[7] and scratch[7] != words[FAILING]):
            return 2
        scratch[7] = words[FAILING]
        scratch[words[SCRATCH_BYTES] // 8 - 1] = begin
    for group in range(begin, end):
        if group == words[FAILING]:
            words[2][1] = group
            return 1
        words[VISITS][group] += 1
    if words[SCRATCH_BYTES] and acquire(scratch + words[SCRATCH_BYTES] - 8) != begin:
        return 2
    return 0


def total_entry(words):
    return words[0](total, words, words[6], words[1], 0)


def total(words, begin, end, scratch):
    add(words[3], end - begin)
    add(address(words[3][1]), 1)


def add(place, amount):
    seen = acquire(place)
    while not replace(place, seen, seen + amount):
        seen = acquire(place)


def meet_entry(words):
    return words[0](meet, words, words[1], words[1], 0)


def meet(words, begin, end, scratch):
    """Ends well only if every group runs at the same time."""
    add(words[3], 1)
    for _ in range(20_000_000_000):
        if acquire(words[3]) == words[1]:
            return 0
    return 1


def nested_entry(words):
    return words[0](nested, words, 1, words[1], words[SCRATCH_BYTES])


def nested(words, begin, end, scratch):
    scratch[7] = 12345
    status = visit_entry(words)
    return status | (scratch[7] != 12345)


def build(entry):
    text, _ = translate([entry], host_target().architecture)
    payload = toolchain.compile_object(text, host_target(), quick=True)
    return NativeKernel(payload, entry.__name__, lambda record: IndexError(record[1]))


@pytest.fixture(scope="module")
def visitor():
    pool.parallel_for_address(2)
    return build(visit_entry)


def visits(kernel, groups, threads, scratch=0, failing=-1):
    counts = np.zeros(groups, np.int64)
    kernel.launch([counts, np.int64(scratch), np.int64(failing)], threads)
    return counts


def run_script(body):
    prelude = f"import os, runpy\nglobals().update(runpy.run_path({__file__!r}))\n"
    command = [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(body)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("threads", [1, 2, 3, 9])
@pytest.mark.parametrize("groups", [0, 1, 2, 5, 64, 1_000_003])
@pytest.mark.parametrize("scratch", [0, 4096])
def test_every_group_runs_once(visitor, groups, threads, scratch):
    assert (visits(visitor, groups, threads, scratch) == 1).all()


def test_launches_in_a_row_each_get_a_zeroed_tag(visitor):
    for launch in range(3000):
        assert (visits(visitor, 37, 2 + launch % 3, 128 << launch % 9, -1 - launch) == 1).all()


def test_more_groups_than_fit_32_bits_run_in_few_chunks():
    sums = np.zeros(2, np.int64)
    build(total_entry).launch([sums, np.int64(2**45 + 7)], 3)
    assert sums[0] == 2**45 + 7
    assert sums[1] < 10_000


def test_sleeping_workers_all_wake():
    kernel = build(meet_entry)
    for _ in range(3):
        arrived = np.zeros(1, np.int64)
        kernel.launch([arrived], 5)
        assert arrived[0] == 5
        time.sleep(0.02)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_fault_is_described_and_the_pool_goes_on(visitor, threads):
    with pytest.raises(IndexError, match="777"):
        visits(visitor, 1000, threads, failing=777)
    assert (visits(visitor, 1000, threads) == 1).all()


@pytest.mark.parametrize("threads", [1, 4])
def test_scratch_that_cannot_be_had_is_a_memory_error(visitor, threads):
    with pytest.raises(MemoryError):
        visits(visitor, 10, threads, scratch=2**60)
    assert (visits(visitor, 10, threads, scratch=256) == 1).all()


def test_a_nested_launch_has_its_own_scratch(visitor):
    assert (visits(build(nested_entry), 100, 2, scratch=256) == 1).all()


def test_python_threads_launch_at_once(visitor):
    right = []

    def launch_many():
        right.append(all((visits(visitor, 5000, 3, 512) == 1).all() for _ in range(200)))

    threads = [threading.Thread(target=launch_many) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 6


def test_without_the_pool_launches_are_serial(visitor, monkeypatch):
    monkeypatch.setattr(pool, "pool_address", lambda: pool._SERIAL_ADDRESS)
    assert (visits(visitor, 1000, 4, scratch=256) == 1).all()
    with pytest.raises(MemoryError):
        visits(visitor, 10, 4, scratch=2**60)
    with pytest.raises(IndexError):
        visits(visitor, 10, 4, failing=3)


def test_a_serial_launch_does_not_load_the_pool():
    script = """
        assert (visits(build(visit_entry), 10, 1, scratch=256) == 1).all()
        print("tunewright.backends.cpu.native.routines.workers" in sys.modules)
    """
    assert run_script(script) == ["False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_forked_amid_launches_and_compiles_have_workers_and_exit_is_clean():
    script = """
        kernel, meeting = build(visit_entry), build(meet_entry)
        def forever(action):
            while True:
                action()
        for action in (lambda: visits(kernel, 200_000, 3, 256), lambda: build(total_entry)):
            threading.Thread(target=forever, args=[action], daemon=True).start()
        for _ in range(4):
            time.sleep(0.03)
            if (child := os.fork()) == 0:
                meeting.launch([np.zeros(1, np.int64)], 2)
                os._exit(int((visits(build(visit_entry), 999, 3, 256) != 1).any()))
            print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == ["0"] * 4


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_idle_workers_sleep_with_signals_blocked():
    script = """
        before = set(os.listdir("/proc/self/task"))
        visits(build(visit_entry), 100, 3)
        time.sleep(0.3)
        for task in set(os.listdir("/proc/self/task")) - before:
            lines = Path(f"/proc/self/task/{task}/status").read_text().splitlines()
            fields = dict(line.split()[:2] for line in lines if len(line.split()) > 1)
            print(fields["State:"], int(fields["SigBlk:"], 16) & 2)
    """
    assert run_script(script) == ["S", "2", "S", "2"]
