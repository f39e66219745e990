"""Whose threads run the launches of a call from PyTorch. It takes a process that has no workers."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.native import team
from tunewright.tuning import progress

SCRIPT = """
import os, signal, sys, threading
import numpy as np
import tunewright as tw
from tunewright.support import system

double = tw.jit(lambda x: np.tanh(x) * 2)
double(np.ones(3, np.float32))
assert "torch" not in sys.modules

import torch

def threads():
    return set(os.listdir("/proc/self/task"))

def check(function=None):
    for _ in range(4):
        assert np.allclose((function or double)(x).numpy(), expected, atol=1e-6)

def in_a_child():
    signal.alarm(60)
    assert system.is_forked()
    before = threads()
    check()
    assert len(threads() - before) == 1

torch.set_num_threads(3)
x = torch.randn(1 << 21)
expected = (x.tanh() * 2).numpy()
compiled = torch.compile(lambda x: x.tanh() * 2, backend="tunewright")
breaking = torch.compile(lambda x: double(x + 0), backend="eager")
frames = torch._dynamo.utils.counters["frames"]
with tw.settings(threads=1):
    check(breaking)
    torch.compiler.reset()
    frames.clear()
    double = tw.jit(double)
    check(breaking)
    assert 0 < frames["total"] <= 2, "our own frames were traced"
    check(compiled)

with tw.settings(threads=2):
    before = threads()
    check()
    check(compiled)
    assert threads() == before, "a worker was started, or the team lost a thread"

    torch.set_num_threads(1)
    caller = threading.Thread(target=lambda: (check(), seen.append(threads())))
    seen = []
    caller.start(), caller.join()
    assert seen == [before | {str(caller.native_id)}], "PyTorch's limit was passed"

    torch.set_num_threads(3)
    caller = threading.Thread(target=lambda: (check(), seen.append(threads())))
    caller.start(), caller.join()
    assert len(seen[1] - before) == 3, "a new thread has a team of its own, and no worker"

    if not (child := os.fork()):
        in_a_child()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

    before = threads()
    double(x.numpy())
    assert len(threads() - before) == 1, "NumPy's calls keep the workers"
    with tw.Megakernel([double], workers=1):
        check()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it lists threads in /proc")
@pytest.mark.slow
def test_calls_from_pytorch_use_its_threads_and_no_others():
    pytest.importorskip("torch")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=240, check=False
    )
    assert done.returncode == 0, done.stderr


def test_tuning_has_the_threads_that_its_record_names(empty_cache):
    torch = pytest.importorskip("torch")
    from tunewright.runtime.residence.tensors import run_on_its_threads

    get = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(
        ("pthread_getspecific", ctypes.pythonapi)
    )

    def teams_while_tuning(torch_threads):
        seen = []
        torch.set_num_threads(torch_threads)
        with progress.listen(lambda _: seen.append(get(team.TEAM_KEY))):
            run_on_its_threads(tw.jit(lambda x: np.tanh(x) * 2), np.ones(1000**torch_threads))
        return {ctypes.c_int64.from_address(each).value if each else None for each in seen}

    usual = torch.get_num_threads()
    try:
        with tw.settings(threads=2, tune="explore", budget=0.05):
            assert teams_while_tuning(1) == {None}
            assert teams_while_tuning(2) == {2}
    finally:
        torch.set_num_threads(usual)
