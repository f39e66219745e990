import gc
import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.ops import OPS, entries, hold, new_log, note, run_script, wait_until
from tunewright.megakernel import lifetime
from tunewright.megakernel.cpu import native

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_closing_runs_what_was_submitted(mode):
    log = new_log()
    with tw.Megakernel(OPS, mode=mode) as mk:
        batch = mk.submit_many(note, [(log, 1)] * 500)
    assert log[0] == 500 and batch.done() and mk.report().done == 500
    mk.close()
    assert mk.drain().done == 500
    for submit in (lambda: mk.submit(note, log, 1), lambda: mk.submit_many(note, [(log, 1)])):
        with pytest.raises(tw.Error, match="closed"):
            submit()


def test_an_exception_cancels_what_has_not_started_and_waits_for_the_rest():
    log, gate = new_log(), np.zeros(2, np.int64)
    with pytest.raises(KeyError), tw.Megakernel(OPS, workers=1) as mk:
        running, waiting = mk.submit(hold, gate), mk.submit(note, log, 1)
        wait_until(lambda: gate[0])
        threading.Thread(target=lambda: (wait_until(waiting.done), gate.fill(1))).start()
        raise KeyError
    assert running.done() and not entries(log)
    with pytest.raises(CancelledError):
        waiting.result()


def test_a_dropped_megakernel_finishes_its_work_and_closes():
    log, mk = new_log(), tw.Megakernel(OPS, mode="once")
    ring, ticket = mk._ring, mk.submit(note, log, 1)
    del mk
    gc.collect()
    wait_until(lambda: ring not in lifetime._open)
    assert ticket.result() is None and entries(log) == [1]


@on_linux
def test_no_thread_is_left():
    before, during, after = run_script("""
        threads = lambda: print(len(os.listdir("/proc/self/task")))
        x = np.ones(1 << 20)
        threads()
        with tw.Megakernel(OPS) as mk:
            mk.submit(axpy, x, x.copy(), 1.0).result()
            threads()
        time.sleep(0.05)  # A thread that has been joined stays listed for a moment.
        threads()
    """)
    assert int(during) > int(before) == int(after)


@pytest.mark.parametrize(
    "blocked", ["ticket.result()", "mk.drain()", "mk.submit('noop')", "pass"], ids=str
)
def test_ctrl_c_ends_a_wait_for_a_task_that_never_ends(blocked):
    printed = run_script(f"""
        from tunewright.megakernel import lifetime
        lifetime._GRACE_SECONDS = 0.01
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with tw.Megakernel(OPS, slots=1) as mk:
                ticket = mk.submit(hold, gate := np.zeros(2, np.int64))
                wait_until(lambda: gate[0])
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                {blocked}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert printed == ["interrupted"]


def test_a_task_that_outlasts_an_interrupt_frees_the_workers_when_it_ends(monkeypatch):
    monkeypatch.setattr(lifetime, "_GRACE_SECONDS", 0.01)
    gate = np.zeros(2, np.int64)
    with pytest.raises(KeyboardInterrupt), tw.Megakernel(OPS) as mk:
        ticket = mk.submit(hold, gate)
        wait_until(lambda: gate[0])
        raise KeyboardInterrupt
    assert not ticket.done()
    gate[1] = 1
    wait_until(lambda: mk._ring._closed)
    assert ticket.result() is None


def test_a_ring_whose_making_is_interrupted_keeps_its_memory(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(native._attached)
    monkeypatch.setattr(lifetime, "watch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tw.Megakernel()
    gc.collect()
    (memory,) = native._attached - before
    memory.detach()


def test_exit_with_work_left():
    assert run_script("""
        mk = tw.Megakernel(OPS, workers=1)
        mk.submit(hold, np.zeros(2, np.int64))
        mk.submit(note, new_log(), 1)
        print("leaving")
    """) == ["leaving"]


def test_fork():
    printed = run_script("""
        import asyncio, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        log = new_log()
        with tw.Megakernel(OPS, workers=1) as mk:
            early = mk.submit(softmax, np.zeros(1))
            early.result()
            with holding(mk):
                ticket = mk.submit(note, log, 1)
                if not (child := os.fork()):
                    awaiting = lambda: asyncio.run(asyncio.wait_for(ticket, 30))
                    for attempt in (ticket.result, awaiting, mk.drain, lambda: mk.submit("noop")):
                        with pytest.raises(tw.Error, match="parent|fork"):
                            attempt()
                    with tw.Megakernel(OPS) as own:
                        own.submit(note, log, 2)
                    print(*entries(log), early.result()[0])
                    sys.exit()
                print(os.waitpid(child, 0)[1])
        print(*entries(log))
    """)
    assert printed == ["2", "1.0", "0", "1"]


def test_importing_tunewright_does_not_load_it():
    printed = run_script("""
        print("tunewright.megakernel" in sys.modules, "Megakernel" in dir(tw))
        print(tw.megakernel.Megakernel is tw.Megakernel)
    """)
    assert printed == ["False", "True", "True"]
