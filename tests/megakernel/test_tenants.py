from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

import tunewright as tw
from tests.megakernel.ops import OPS, entries, holding, new_log, note, wait_until


@pytest.fixture(params=["persistent", "once"])
def mk(request):
    with tw.Megakernel(OPS, slots=8, mode=request.param) as megakernel:
        yield megakernel


def test_a_quota_holds_back_its_tenant_alone():
    log = new_log()
    with tw.Megakernel(OPS, workers=1) as mk, ThreadPoolExecutor(1) as pool:
        greedy = mk.tenant("greedy", quota=2)
        with holding(mk):
            producer = pool.submit(mk.submit_many, note, [(log, 1)] * 9, tenant=greedy)
            wait_until(lambda: mk.report().queued == 2)
            mk.submit_many(note, [(log, 2)] * 5, tenant="other")
            with pytest.raises(TimeoutError):
                producer.result(0.03)
            assert mk.report().queued == 7
        producer.result(30).result()
        assert mk.drain().by_tenant == {None: 1, "greedy": 9, "other": 5}


def test_a_paused_tenant_holds_up_only_what_depends_on_it(mk):
    log, tenant = new_log(), mk.tenant("a")
    tenant.pause()
    last = mk.submit(note, log, 2, after=mk.submit(note, log, 1, tenant="a"))
    fence = mk.submit("fence")
    mk.submit_many(note, [(log, 0)] * 50)
    assert mk.drain().queued == 3 and entries(log) == [0] * 50
    tenant.resume()
    fence.result()
    assert last.done() and entries(log)[50:] == [1, 2]


def test_waiting_for_a_paused_quota_is_refused(mk):
    mk.tenant("a", quota=1).pause()
    ticket = mk.submit("noop", tenant="a")
    with pytest.raises(tw.Error, match="quota of 1"):
        mk.submit("noop", tenant="a")
    mk.close()
    with pytest.raises(CancelledError):
        ticket.result()


def test_a_ring_full_of_paused_work_refuses_more(mk):
    mk.tenant("a").pause()
    mk.submit("noop", after=mk.submit_many("noop", [()] * 7, tenant="a"))
    for tenant in ("a", "b"):
        with pytest.raises(tw.Error, match="no room"):
            mk.submit("noop", tenant=tenant, priority="urgent")
    mk.tenant("a").resume()
    assert mk.submit("noop").result() is None


def test_a_quota_that_another_tenant_holds_up_refuses_more(mk):
    mk.tenant("a").pause()
    mk.submit("noop", after=mk.submit("noop", tenant="a"), tenant=mk.tenant("b", quota=1))
    with pytest.raises(tw.Error, match="no room"):
        mk.submit("noop", tenant="b")


def test_once_does_not_wait_for_ever_for_a_paused_task():
    with tw.Megakernel(mode="once") as mk:
        mk.tenant("a").pause()
        batch = mk.submit_many("noop", [()] * 2, tenant="a")
        for ticket in (batch, mk.submit("noop", after=batch)):
            with pytest.raises(tw.Error, match="paused tenant is resumed"):
                ticket.result()
        mk.tenant("a").resume()
        assert batch.result() == [None, None]


def test_removal(mk):
    tenant = mk.tenant("a")
    tenant.pause()
    ticket = mk.submit("noop", tenant=tenant)
    tenant.remove()
    with pytest.raises(CancelledError):
        ticket.result()
    for name in (tenant, "a"):
        with pytest.raises(ValueError, match="removed"):
            mk.submit("noop", tenant=name)
    assert mk.submit("noop", tenant=mk.tenant("a")).result() is None


def test_removed_tenants_make_room_for_new_ones(mk):
    tenants = [mk.tenant(n) for n in range(254)]
    mk.submit("noop", tenant=7).result()
    with pytest.raises(tw.ConfigError, match="at most 254"):
        mk.tenant("one more")
    tenants[7].remove()
    mk.submit("noop", tenant="one more")
    assert mk.drain().by_tenant == {"one more": 1}


def test_bad_tenants(mk):
    with pytest.raises(tw.ConfigError, match="quota"):
        mk.tenant("a", quota=0)
    with tw.Megakernel() as other, pytest.raises(ValueError, match="another megakernel"):
        mk.submit("noop", tenant=other.tenant("a"))
