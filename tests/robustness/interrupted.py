"""Sends itself Ctrl-C amid kernels, in each of the cases that its arguments name."""

import faulthandler
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import contextmanager

import numpy as np
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.backends.cpu.native.kernel import call_entry
from tunewright.tuning import progress
from tunewright.tuning.records import archive


@tw.kernel
def collatz(start, steps, running):
    """It never ends for a start of 0."""
    for i in tw.grid(start.size):
        n, count = start[i], 0
        if n == 0:
            running[0] = 1
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        steps[i] = count


@tw.kernel
def wait_for(gate, running):
    running[0] = 1
    while tw.atomic_add(gate, 0, 0) == 0:
        pass
    running[0] = 2


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@contextmanager
def once(is_time, act):
    def watch():
        while not is_time():
            time.sleep(0.002)
        act()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    yield
    thread.join()


def is_stopped(call, is_time):
    with once(is_time, ctrl_c):
        try:
            call()
        except KeyboardInterrupt:
            return True
    return False


def stops_and_goes_on(function, size=3, rounds=1):
    start, steps, running = np.full(size, 27), np.zeros(size, int), np.zeros(1, int)
    for _ in range(rounds):
        start[-1] = running[0] = steps[:] = 0
        assert is_stopped(lambda: function(start, steps, running), running.any)
        start[-1] = 27
        function(start, steps, running)
        assert (steps == 111).all()


def export():
    collatz.export("collatz.twa", np.full(3, 27), np.zeros(3, int), np.zeros(1, int))


def a_loaded_artifact():
    stops_and_goes_on(tw.load("collatz.twa"), rounds=3)


def first_and_warm_calls():
    stops_and_goes_on(collatz, rounds=3)
    assert type(collatz.__call__) is type(len)


def a_worker_that_loops_while_the_caller_waits():
    with tw.settings(threads=2):
        arrays = np.ones(200_000, int), np.ones(200_000, int), np.ones(1, int)
        shared = next(each for each in collatz.candidates(*arrays) if each.geometry.threads == 2)
        stops_and_goes_on(collatz.using(shared), 200_000, rounds=3)


def counted_loops():
    @tw.kernel
    def by_number(turns, x, running):
        running[0] = 1
        for turn in range(turns):
            x[turn % 4] += 1

    @tw.kernel
    def nested(_, x, running):
        running[0] = 1
        for i in range(x.size):
            for j in range(x.size):
                for k in range(x.size):
                    x[k] = x[k] * x[j] + x[i]

    for kernel in (by_number, nested):
        running = np.zeros(1)
        assert is_stopped(lambda: kernel(2**60, np.zeros(100_000), running), running.any)  # noqa: B023


def a_jit_function_with_many_groups():
    def is_in_kernel(seen=[]):  # noqa: B006
        seen.append(sys._current_frames()[main].f_code is call_entry.__code__)
        return all(seen[-10:])

    main, x = threading.get_ident(), np.linspace(0, 1, 10**7, dtype="f4")
    pairs = tw.jit(lambda x: np.cos(x[:, None] - x).sum(axis=1), strict=True)
    assert is_stopped(lambda: pairs(x), is_in_kernel)
    assert_array_equal(pairs(x[:1]), [1])


def a_graph_of_tasks():
    @tw.jit(strategy="megakernel", strict=True)
    def both(start, steps, running):
        collatz(start * 2, steps, running)
        steps -= 1

    assert both.plan(*np.ones((2, 3), int), np.ones(1, int)).strategy == "megakernel"
    stops_and_goes_on(both, rounds=2)


def after_a_notebook_has_set_the_handler_again():
    for _ in range(2):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        time.sleep(0.01)
        stops_and_goes_on(collatz)


def outlasts_ctrl_c(run):
    gate, running = np.zeros((2, 1), int)

    def interrupt_and_open():
        ctrl_c()
        time.sleep(0.05)
        gate[0] = 1

    with once(running.any, interrupt_and_open):
        run(lambda: wait_for(gate, running))
    assert running[0] == 2


def a_handler_of_the_programs_own_stops_nothing():
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    for _ in range(3):
        outlasts_ctrl_c(lambda call: call())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert len(heard) == 3


def another_threads_kernel_goes_on():
    def in_thread(call):
        ended = threading.Event()
        try:
            threading.Thread(target=lambda: (call(), ended.set())).start()
            while True:
                time.sleep(0.01)
        except KeyboardInterrupt:
            ended.wait()

    stops_and_goes_on(collatz)
    outlasts_ctrl_c(in_thread)


def a_forked_child():
    def fork():
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                stops_and_goes_on(collatz)
                os._exit(0)
            finally:
                os._exit(1)
        statuses.append(os.waitpid(child, 0)[1])

    statuses, thread = [], threading.Thread(target=fork)
    thread.start()
    thread.join()
    assert statuses == [0]


def while_tuning():
    def in_kernel(x, out):
        for i in tw.tiles(x.size):
            out[i] += x[i] * 2

    def in_numpy(x, out):
        out += x * 2

    x = np.arange(50_000.0)
    for function in (tw.kernel(in_kernel), tw.jit(in_numpy)):
        out = np.ones_like(x)
        for moment in range(3):
            events = iter(range(10**6))
            with (
                progress.listen(lambda _: next(events) == moment and ctrl_c()),  # noqa: B023
                tw.settings(tune="explore"),
            ):
                try:
                    function.tune(x, out, budget=60)
                except KeyboardInterrupt:
                    pass
                else:
                    raise AssertionError("the tuning went on")
            assert (out == 1).all()
        assert all(each.winner.status == "ok" for each in archive.all_records())
        with tw.settings(tune="explore", budget=0.05):
            function(x, out)
        assert_array_equal(out, 1 + 2 * x)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    for case in sys.argv[1:]:
        faulthandler.dump_traceback_later(120, exit=True)
        globals()[case]()
