"""However a megakernel ends with transfers in flight, nothing hangs and no I/O thread is left."""

import errno
import gc
import os
import subprocess
import sys
import textwrap
import time
import weakref

import numpy as np
import pytest

import tunewright as tw

WAIT = 30
needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads")


def endless():
    """A terabyte, all of which lands in the same few bytes."""
    return np.lib.stride_tricks.as_strided(np.zeros(4096, np.uint8), (1 << 28, 4096), (0, 1))


@pytest.fixture
def sparse(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.write(b"\1")
        file.truncate(1 << 40)
    yield tmp_path / "sparse"
    (tmp_path / "sparse").unlink()


def until(condition):
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def threads():
    return set(os.listdir("/proc/self/task"))


def started(mk, path):
    into = endless()
    into[0] = 9
    ticket = mk.read(path, into)
    until(lambda: into[0, 5] == 0)
    return ticket


@needs_proc
@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_close_finishes_transfers_and_ends_their_threads(mode, tmp_path):
    values = np.ones(1 << 20, np.uint8)
    with tw.Megakernel(mode=mode, io=True) as mk:  # The shared workers stay.
        mk.submit("noop").result(WAIT)
    before, descriptors = threads(), os.listdir("/dev/fd")
    with tw.Megakernel(mode=mode, io=True) as mk:
        for number in range(16):
            mk.write(tmp_path / "out", values, number << 20)
    assert (tmp_path / "out").read_bytes() == b"\1" * (16 << 20)
    until(lambda: threads() <= before)
    assert os.listdir("/dev/fd") == descriptors


def test_one_worker_computes_during_a_transfer_which_an_exception_then_stops(sparse):
    counter = np.zeros(1, np.int64)
    with pytest.raises(KeyError), tw.Megakernel(workers=1, io=True) as mk:
        ticket = started(mk, sparse)
        for number in range(100):
            assert mk.submit("atomic_add", counter, 0, 1).result(WAIT) == number
        assert not ticket.done() and not ticket.cancel()
        raise KeyError
    with pytest.raises(OSError, match="read stopped after") as caught:
        ticket.result(0)
    assert caught.value.errno == errno.ECANCELED


def test_an_array_lives_until_its_transfer_has_ended(tmp_path):
    with tw.Megakernel(mode="once", io=True) as mk:
        values = np.arange(1 << 16)
        alive = weakref.ref(values)
        mk.write(tmp_path / "out", values)
        del values
        gc.collect()
        assert alive() is not None
    gc.collect()
    assert alive() is None
    np.testing.assert_array_equal(np.fromfile(tmp_path / "out", int), np.arange(1 << 16))


ENDINGS = {
    "exit": "",
    "interrupt": """
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            mk.close()
        except KeyboardInterrupt:
            assert ticket.done()
        else:
            sys.exit("it was not interrupted")
    """,
    "fork": """
        if os.fork() == 0:
            mk.close()
            with tw.Megakernel(io=True) as own:
                assert own.read(sys.argv[1], np.zeros(1, np.uint8)).result(30) == 1
            sys.exit(0)
        assert os.wait()[1] == 0 and not ticket.done()
        assert mk.read(sys.argv[1], np.zeros(1, np.uint8)).result(30) == 1
    """,
}
IN_FLIGHT = """
import os, signal, sys, threading, time
import numpy as np
import tunewright as tw

signal.signal(signal.SIGINT, signal.default_int_handler)
into = np.lib.stride_tricks.as_strided(np.full(4096, 9, np.uint8), (1 << 28, 4096), (0, 1))
mk = tw.Megakernel(io=True)
ticket = mk.read(sys.argv[1], into)
while into[0, 5]:
    time.sleep(0.001)
"""


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_with_a_transfer_in_flight(ending, sparse):
    script = IN_FLIGHT + textwrap.dedent(ENDINGS[ending])
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script, sparse]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * WAIT)
    assert (done.returncode, done.stderr) == (0, "")
