"""The guard pages that other tests rely on do catch a stray access, of any kind of memory."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

PLANTED = """
import resource, sys
import numpy as np
import tunewright as tw
from tests.harnesses.fences import fenced, fenced_outputs
from tunewright.backends.cpu.emit import scratch
from tunewright.runtime import execute

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
place, shift = sys.argv[1], int(sys.argv[2])
at_end = shift >= 0
resolve, set_scratch = execute.resolve, scratch.Scratch.place

def shifted_view(argument, values):
    view = resolve(argument, values)
    is_input = np.may_share_memory(view, x)
    if np.ndim(view) and place == ("input" if is_input else "output"):
        return execute.window(view, view.dtype, shift * view.itemsize, view.shape, view.strides)
    return view

def shifted_scratch(self, base):
    set_scratch(self, self._body.fn.offset(base, 64 * shift * (place == "scratch")))

execute.resolve, scratch.Scratch.place = shifted_view, shifted_scratch
x = fenced(np.ones((3, 1008), np.float32), at_end)

@tw.jit(strict=True)
def normalised(x):
    powers = np.exp(x)
    return powers / powers.sum(axis=1, keepdims=True)

with fenced_outputs(lambda: at_end):
    normalised(x)
"""
CASES = [("input", 0), ("input", 1), ("input", -1), ("output", 1), ("output", -1), ("scratch", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("place", "shift"), CASES)
def test_a_planted_overrun_ends_the_process(place, shift, tmp_path, monkeypatch):
    """Arrays are off by one element, and scratch by one cache line."""
    monkeypatch.setenv("TUNEWRIGHT_CACHE_DIR", str(tmp_path))  # Spoilt code must not be shared.
    command = [sys.executable, "-c", PLANTED, place, str(shift)]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert -run.returncode in ((signal.SIGSEGV, signal.SIGBUS) if shift else (0,)), run.stderr
