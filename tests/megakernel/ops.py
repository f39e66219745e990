"""Ops and helpers that the megakernel's tests share."""

import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tunewright as tw
from tunewright.support.system import usable_cores

needs_two_cores = pytest.mark.skipif(usable_cores() < 2, reason="needs two workers")


@tw.kernel
def axpy(x, y, a):
    for i in tw.tiles(len(x)):
        y[i] += a * x[i]


@tw.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@tw.kernel
def note(log, name):
    """Appends to the log, whose first element counts the others."""
    log[tw.atomic_add(log, 0, 1) + 1] = name


@tw.kernel
def poke(x, index):
    x[index] = 1


@tw.kernel
def hold(gate):
    """Says in `gate[0]` that it has started, and spins until `gate[1]` is set."""
    tw.atomic_add(gate, 0, 1)
    while tw.atomic_add(gate, 1, 0) == 0:
        pass


OPS = [axpy, softmax, note, poke, hold]


def new_log(size=1000):
    return np.zeros(size + 1, np.int64)


def entries(log):
    return log[1 : log[0] + 1].tolist()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@contextmanager
def holding(mk, **options):
    """Keeps a worker busy for the length of the block, and gives that task's ticket."""
    gate = np.zeros(2, np.int64)
    try:
        ticket = mk.submit(hold, gate, **options)
        wait_until(lambda: gate[0])
        yield ticket
    finally:
        gate[1] = 1


def run_script(body):
    """What a fresh process prints, which has these ops."""
    head = "import os, signal, sys, threading, time\nfrom tests.megakernel.ops import *\n"
    done = subprocess.run(
        [sys.executable, "-c", head + textwrap.dedent(body)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()
