import asyncio
import copy
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.ops import (
    OPS,
    axpy,
    entries,
    holding,
    needs_two_cores,
    new_log,
    note,
    poke,
    softmax,
    wait_until,
)
from tunewright.megakernel import protocol
from tunewright.support.system import usable_cores

MODES = ["persistent", "once"]


@pytest.fixture(params=MODES)
def mk(request):
    with tw.Megakernel(OPS, slots=16, mode=request.param) as megakernel:
        yield megakernel


@pytest.fixture
def lone():
    with tw.Megakernel(OPS, slots=16, workers=1) as megakernel:
        yield megakernel


def test_a_kernel_and_then_a_function(mk):
    x, y = np.arange(12, dtype=np.float32), np.ones(12, np.float32)
    first = mk.submit(axpy, x, y, 0.5)
    second = mk.submit(softmax, y, after=[first])
    np.testing.assert_allclose(second.result(timeout=30), softmax(1 + 0.5 * x), rtol=1e-6)
    assert first.done() and first.result() is None
    assert second.result() is second.result()


def test_keywords_and_new_shapes(mk):
    for size in (3, 1000, 3):
        y = np.zeros(size)
        mk.submit(axpy, np.ones(size), a=size, y=y).result()
        np.testing.assert_array_equal(y, size)


def test_tasks_run_with_nobody_waiting():
    log = new_log()
    with tw.settings(threads=1), tw.Megakernel(OPS) as mk:
        mk.submit(note, log, 2, after=mk.submit(note, log, 1))
        wait_until(lambda: entries(log) == [1, 2])


def test_once_runs_nothing_until_it_is_drained():
    log = new_log()
    with tw.Megakernel(OPS, mode="once") as mk:
        for turn in range(50):
            ticket = mk.submit(note, log, turn)
            assert not ticket.done() and mk.report().queued == 1 and log[0] == turn
            report = mk.drain(report_only=turn % 2)
            assert ticket.done() and (report.done, report.queued) == (turn + 1, 0)


def test_a_full_ring_makes_room(mk):
    log, ticket = new_log(), ()
    for n in range(200):
        ticket = mk.submit(note, log, n, after=ticket)
    ticket.result()
    assert entries(log) == list(range(200))


def test_a_full_ring_holds_the_producer_back():
    log = new_log()
    with tw.Megakernel(OPS, slots=3, workers=1) as mk, ThreadPoolExecutor(1) as pool:
        with holding(mk):
            producer = pool.submit(lambda: [mk.submit(note, log, n) for n in range(5)])
            wait_until(lambda: mk.report().queued == 2)
            with pytest.raises(TimeoutError):
                producer.result(0.05)
        producer.result(30)
    assert sorted(entries(log)) == list(range(5))


@pytest.mark.parametrize("slots", [1, 2, 64])
@pytest.mark.parametrize("mode", MODES)
def test_more_dependencies_than_a_slot_holds(slots, mode):
    log = new_log()
    with tw.Megakernel(OPS, slots=slots, mode=mode) as mk:
        tickets = [mk.submit(note, log, n) for n in range(100)]
        mk.submit(note, log, -1, after=tickets, priority="urgent").result()
        assert entries(log)[100:] == [-1] and mk.report().done == 101


def test_a_timeout_leaves_the_task_alone(lone):
    with holding(lone) as ticket:
        for timeout in (0, -1, 0.03):
            with pytest.raises(TimeoutError):
                ticket.result(timeout)
        assert not ticket.done() and not ticket.cancel()
    assert ticket.result(float("inf")) is None


def test_cancelling_fails_dependants_only(lone):
    log = new_log()
    with holding(lone):
        first = lone.submit(note, log, 1)
        second, other = lone.submit(note, log, 2, after=first), lone.submit(note, log, 3)
        assert first.cancel() and first.cancel() and first.done()
    for ticket in (first, second):
        with pytest.raises(CancelledError):
            ticket.result()
    other.result()
    assert entries(log) == [3] and not other.cancel()
    report = lone.drain()
    assert (report.done, report.cancelled, report.skipped, report.faults) == (2, 1, 1, 0)


def test_a_fault_fails_its_dependants_and_the_rest_go_on(mk):
    log = new_log()
    bad = mk.submit(poke, np.zeros(4), 9)
    child = mk.submit(note, log, 1, after=bad)
    grandchild = mk.submit(note, log, 2, after=[mk.submit("noop"), child])
    mk.submit(note, log, 3)
    with pytest.raises(tw.BoundsError, match="9") as inherited:
        grandchild.result()
    with pytest.raises(tw.BoundsError, match="9") as own:
        bad.result()
    assert "did not run" in inherited.value.__notes__[0] and not hasattr(own.value, "__notes__")
    report = mk.drain()
    assert entries(log) == [3] and (report.faults, report.skipped, report.done) == (1, 2, 2)


def test_old_tickets_outlive_their_slots(mk):
    log = new_log()
    good, bad = mk.submit(softmax, np.zeros(2)), mk.submit(poke, np.zeros(4), 9)
    mk.submit_many(note, [(log, 0)] * 100).result()
    mk.submit(note, log, 1, after=good).result()
    with pytest.raises(tw.BoundsError):
        mk.submit(note, log, 2, after=bad).result()
    assert not good.cancel() and good.result().tolist() == [0.5, 0.5] and entries(log)[-1] == 1


def test_a_dependant_fails_though_the_faulty_slot_is_reused_before_it_is_looked_at():
    log = new_log()
    with tw.Megakernel(OPS, slots=4, mode="once") as mk:
        mk.tenant("late").pause()
        child = mk.submit(note, log, 1, after=mk.submit(poke, np.zeros(4), 9), tenant="late")
        mk.submit_many(note, [(log, 0)] * 20).result()
        mk.tenant("late").resume()
        with pytest.raises(tw.BoundsError):
            child.result()
    assert 1 not in entries(log)


def test_an_unknown_opcode_in_a_slot_is_a_fault():
    with tw.Megakernel(OPS, mode="once") as mk:
        tickets = [mk.submit("noop") for _ in range(4)]
        mk._ring.memory.slots[:3, protocol.OPCODE] = (
            -1,
            protocol.FIRST_USER_OPCODE + len(OPS),
            2**40,
        )
        for ticket in tickets[:3]:
            with pytest.raises(tw.DeviceError, match="unknown opcode"):
                ticket.result()
        assert tickets[3].result() is None and mk.report().faults == 3


def test_arguments_live_until_their_task_ends(lone):
    y = np.zeros(5)
    with holding(lone):
        x = np.full(5, 3.0)
        alive, ticket = weakref.ref(x), lone.submit(axpy, x, y, 1.0)
        del x
        assert alive() is not None
    ticket.result()
    assert alive() is None and y.tolist() == [3] * 5


def test_large_arguments_do_not_wait_for_their_slots_to_be_reused(lone):
    x, y = np.ones(1 << 20), np.zeros(1 << 20)
    alive = weakref.ref(x)
    lone.submit(axpy, x, y, 1.0)
    del x
    wait_until(lambda: lone._ring.memory.slots[0, protocol.STATUS] >= protocol.DONE)
    lone.submit(axpy, np.ones(1 << 20), y, 1.0)
    assert alive() is None


def test_priorities_order_what_is_ready():
    log = new_log()
    with tw.Megakernel(OPS, workers=1, mode="once") as mk:
        for n, priority in enumerate(["idle", 3, "normal", "urgent", "high", "normal", 0]):
            mk.submit(note, log, n, priority=priority)
    assert entries(log) == [3, 6, 4, 2, 5, 1, 0]


def test_urgent_work_starves_nothing():
    log = new_log()
    with tw.Megakernel(OPS, slots=4, workers=1) as mk:
        gates = [np.zeros(2, np.int64) for _ in range(60)]
        mk.submit(OPS[-1], gates[0], priority="urgent")
        wait_until(lambda: gates[0][0])
        idle, overtaken = mk.submit(note, log, 1, priority="idle"), 0
        for running, following in pairwise(gates):
            mk.submit(OPS[-1], following, priority="urgent")  # One is ready whenever one ends.
            running[1] = 1
            wait_until(lambda gate=following: gate[0])
            overtaken += not idle.done()
        gates[-1][1] = 1
    assert 4 <= overtaken <= 8 * 4


def test_await(mk):
    async def main():
        first = mk.submit(softmax, np.zeros(4))
        bad = mk.submit(poke, np.zeros(4), 4)
        return await asyncio.gather(first, bad, return_exceptions=True)

    value, error = asyncio.run(main())
    assert value.tolist() == [0.25] * 4 and isinstance(error, tw.BoundsError)


def test_await_lets_the_loop_run(lone):
    async def main():
        with holding(lone) as ticket, pytest.raises(TimeoutError):
            await asyncio.wait_for(ticket, 0.02)
        return await ticket

    assert asyncio.run(main()) is None


def test_a_batch(mk):
    rows = [[np.full(n % 3 + 1, 1.0)] for n in range(100)]
    batch, log = mk.submit_many(softmax, iter(rows)), new_log()
    mk.submit(note, log, 1, after=batch).result()
    assert batch.done() and [r[0] for r in batch.result()] == [1 / len(x) for (x,) in rows]
    assert mk.submit_many(softmax, []).result() == []
    counter = np.zeros(1, np.int64)
    assert sorted(mk.submit_many("atomic_add", [(counter, 0, 1)] * 40).result()) == [*range(40)]


def test_a_batch_gives_its_first_error(mk):
    x = np.zeros(50)
    batch = mk.submit_many(poke, [(x, 77 + n if n in (3, 30) else n) for n in range(50)])
    for ticket in (batch, mk.submit("noop", after=batch)):
        with pytest.raises(tw.BoundsError, match="80"):
            ticket.result()
    assert x.sum() == 48


def test_a_bad_row_cancels_what_has_not_started(lone):
    log = new_log()
    with holding(lone):
        with pytest.raises(TypeError, match="a row is a tuple") as caught:
            lone.submit_many(note, [(log, 1), (log, 2), log])
        assert lone.submit_many(note, [(log, 1), (log, 2)]).cancel()
    assert "row 2" in caught.value.__notes__[0]
    assert lone.drain().cancelled == 4 and not entries(log)


def test_the_report(lone):
    log = new_log()
    with holding(lone, tenant="slow"):
        for tenant in ("a", "a", None):
            lone.submit(note, log, 1, tenant=tenant)
        report = lone.report(stall_after=60)
        assert (report.queued, report.running, report.done, report.stalled) == (3, 1, 0, False)
        wait_until(lambda: lone.report(stall_after=0.02).stalled)
        wait_until(lambda: lone.report().idle_share < 0.9)
    report = lone.drain()
    assert report.by_opcode == {"note": 3, "hold": 1}
    assert report.by_tenant == {"slow": 1, "a": 2, None: 1}
    assert not lone.report(stall_after=0).stalled
    wait_until(lambda: lone.report().idle_share > report.idle_share)


def test_workers_are_clamped():
    with tw.Megakernel(workers=10_000) as mk:
        assert mk.workers == usable_cores() and mk.submit("noop").result() is None


@needs_two_cores
def test_a_long_task_holds_up_no_other():
    log = new_log()
    with tw.Megakernel(OPS, workers=2) as mk, holding(mk):
        for n in range(3):
            mk.submit(note, log, n)
            wait_until(lambda n=n: log[0] > n)


def test_one_megakernel_does_not_wait_for_anothers_task(lone):
    with holding(lone), tw.Megakernel(workers=1) as other:
        assert other.submit("noop").result(30) is None


def test_a_long_chain_fails_without_recursion():
    with tw.Megakernel(OPS, slots=5000, mode="once") as mk:
        first = ticket = mk.submit(poke, np.zeros(1), 3)
        tickets = [ticket := mk.submit("noop", after=ticket) for _ in range(4000)]
        last = mk.submit("noop", after=tickets[-30:])
        assert first.cancel()
        with pytest.raises(CancelledError):
            last.result()
        assert mk.drain()[:6] == (0, 0, 0, 0, 4001, 1)


@tw.kernel
def meet(arrivals, x):
    """The first tile of each half waits for the other's, so one thread alone gives up."""
    for i in tw.tiles(len(x), size=4096):
        if tw.atomic_add(arrivals, 0, 1) == 0:
            tries = 0
            while tw.atomic_add(arrivals, 0, 0) < 2 and tries < 2_000_000_000:
                tries += 1
            arrivals[1] = tw.atomic_add(arrivals, 0, 0)
        x[i] = np.sin(x[i])


@needs_two_cores
def test_a_large_task_is_split_over_the_workers():
    with tw.Megakernel([meet], workers=2) as mk:
        for _ in range(5):
            arrivals, x = np.zeros(2, np.int64), np.ones(1 << 20)
            mk.submit(meet, arrivals, x).result()
            assert arrivals[1] >= 2 and arrivals[0] == 256
            np.testing.assert_allclose(x, np.sin(1))


def test_launches_and_several_rings_share_the_workers():
    x = np.ones(1 << 19)
    ys = [np.zeros_like(x) for _ in range(3)]

    def feed(y):
        with tw.Megakernel(OPS, slots=4) as mk:
            ticket = ()
            for _ in range(40):
                ticket = mk.submit(axpy, x, y, 1.0, after=ticket)

    threads = [threading.Thread(target=feed, args=(y,)) for y in ys[1:]]
    for thread in threads:
        thread.start()
    for _ in range(40):
        axpy(x, ys[0], 1.0)
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(ys, 40)


def test_bad_submissions_are_refused(mk):
    x = np.zeros(4)
    with tw.Megakernel() as other:
        foreign = other.submit("noop")
    frozen = np.frombuffer(bytes(32))
    for error, text, args, options in [
        (ValueError, "not an op", (tw.jit(np.exp), x), {}),
        (ValueError, "not an op", ("join",), {}),
        (ValueError, "not an op", ([],), {}),
        (tw.CompileError, "does not fit", (axpy, x), {}),
        (tw.CompileError, "argument y", (axpy, x, "text", 1.0), {}),
        (ValueError, "read-only", (axpy, x, frozen, 1.0), {}),
        (TypeError, "argument", (softmax,), {}),
        (ValueError, "zero-size", (softmax, x[:0]), {}),
        (ValueError, "no priority", (softmax, x), {"priority": 5}),
        (TypeError, "takes tickets", (softmax, x), {"after": [x]}),
        (ValueError, "another megakernel", (softmax, x), {"after": foreign}),
    ]:
        with pytest.raises(error, match=text):
            mk.submit(*args, **options)
    assert mk.report()[:6] == (0,) * 6


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (TypeError, {"ops": [np.exp]}),
        (tw.ConfigError, {"slots": 0}),
        (tw.ConfigError, {"slots": 2.5}),
        (tw.ConfigError, {"workers": -1}),
        (tw.ConfigError, {"mode": "report"}),
        (tw.DeviceError, {"device": "abacus"}),
    ],
)
def test_bad_options_are_refused(error, options):
    with pytest.raises(error):
        tw.Megakernel(**options)


def test_it_cannot_be_copied(lone):
    with pytest.raises(TypeError, match="copied"):
        copy.copy(lone)
