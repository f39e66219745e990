"""Faults that nobody asks about, waits that cannot end, and `await`, on each kind of ring."""

import asyncio
import gc
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.gpu.ops import gather, ramp

pytestmark = pytest.mark.filterwarnings("error:a task of .* failed")


@pytest.fixture(
    params=[
        pytest.param({}, id="cpu"),
        pytest.param({"mode": "once"}, id="cpu-once"),
        pytest.param({"replay": True}, id="cpu-replay"),
        pytest.param({"device": "webgpu", "mode": "once"}, marks=pytest.mark.gpu("webgpu")),
        pytest.param({"device": "cuda"}, marks=pytest.mark.gpu("cuda")),
    ]
)
def make(request):
    return partial(tw.Megakernel, [gather], slots=8, **request.param)


def faulty(index):
    return ramp(), np.full(20, index, np.int32), np.zeros(20, np.float32)


def test_closing_warns_once_of_the_first_fault_that_nobody_asked_about(make):
    with pytest.warns(RuntimeWarning, match="gather failed.*index 502") as caught, make() as mk:
        asked = mk.submit(gather, *faulty(501))
        for index in (502, 503):
            mk.drain()
            mk.submit("noop", after=mk.submit(gather, *faulty(index)))
        with pytest.raises(tw.BoundsError):
            asked.result()
    mk.close()
    assert [warning.filename for warning in caught] == [__file__]


def test_faults_that_were_asked_about_give_no_warning(make):
    with make() as mk:
        child = mk.submit("noop", after=mk.submit(gather, *faulty(501)))
        grandchild = mk.submit("noop", after=child)
        batch = mk.submit_many(gather, [faulty(502), faulty(0), faulty(503)])
        mk.submit("noop", after=batch)
        mk.tenant("held").pause()
        mk.submit("noop", tenant="held")
        mk.drain()
        gc.collect()
        for ticket in (grandchild, batch):
            with pytest.raises(tw.BoundsError):
                ticket.result()


def test_leaving_through_an_exception_gives_no_warning(make):
    with pytest.raises(KeyError), make() as mk:
        mk.submit(gather, *faulty(501))
        assert mk.drain().faults == 1
        raise KeyError
    mk.close()


def test_unasked_faults_do_not_pile_up():
    with pytest.warns(RuntimeWarning, match="index 500"), tw.Megakernel([gather]) as mk:
        for index in range(500, 600):
            mk.submit(gather, *faulty(index))
            mk.drain()
        assert len(mk._ring.memory.faults) == 1


def test_a_ring_full_of_paused_work_refuses_another_tenant(make):
    with make() as mk:
        mk.tenant("held").pause()
        mk.submit_many("noop", [()] * 8, tenant="held")
        with pytest.raises(tw.Error, match="no room"):
            mk.submit("noop", tenant="other", priority="urgent")


@pytest.mark.parametrize("event", ["resume", "remove", "cancel", "close"])
def test_awaiting_held_tasks_sleeps_until_another_thread_acts(make, event):
    async def main():
        waits = asyncio.gather(*tickets, return_exceptions=True)
        for _ in range(100):
            await asyncio.sleep(0)
        looks.clear()
        await asyncio.sleep(0.03)
        assert not looks and len(ring.waiters) == 1
        thread.start()
        return await asyncio.wait_for(waits, 30)

    with make() as mk:
        tenant, ring, looks = mk.tenant("held"), mk._ring, []
        tenant.pause()
        tickets = [mk.submit("noop", tenant=tenant) for _ in range(3)]
        glance, ring.glance = ring.glance, lambda: looks.append(1) or glance()
        actions = {"cancel": lambda: [ticket.cancel() for ticket in tickets], "close": mk.close}
        thread = threading.Thread(target=actions.get(event) or getattr(tenant, event))
        outcomes = asyncio.run(main())
        thread.join()
    expected = type(None) if event == "resume" else CancelledError
    assert [type(outcome) for outcome in outcomes] == [expected] * 3 and not ring.waiters


def test_an_await_that_is_given_up_leaves_nothing(make):
    with make() as mk:
        mk.tenant("held").pause()
        with suppress(TimeoutError):
            asyncio.run(asyncio.wait_for(mk.submit("noop", tenant="held"), 0.01))
        assert not mk._ring.waiters and mk.report().queued == 1
