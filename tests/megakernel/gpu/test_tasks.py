"""What every ring on a GPU does alike."""

import asyncio
import gc
import weakref
from concurrent.futures import CancelledError

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.gpu.ops import (
    OPS,
    TWO,
    axpy,
    entries,
    gather,
    new_log,
    note,
    ramp,
    softmax,
)

pytestmark = pytest.mark.parametrize(
    ("device", "mode"), [("webgpu", "once"), ("cuda", "once"), ("cuda", "persistent")]
)


@pytest.fixture
def mk(device, mode):
    with tw.Megakernel(OPS, device=device, mode=mode) as made:
        yield made


def test_a_bad_row_cancels_what_has_not_started(mk):
    log, held = new_log(), mk.tenant("held")
    held.pause()
    with pytest.raises(TypeError, match="a row is a tuple") as caught:
        mk.submit_many(note, [(log, np.int32(1)), (log, np.int32(2)), log], tenant="held")
    held.resume()
    assert "row 2" in caught.value.__notes__[0]
    assert mk.drain().cancelled == 2 and not entries(log)


def test_a_chain_on_views_of_numpy_arrays(mk):
    x, whole = ramp(), np.ones(400, np.float32)
    first = mk.submit(axpy, x, whole[100:300], TWO)
    second = mk.submit(axpy, whole[::2], x, TWO, after=first)
    assert second.result() is None
    expected = np.ones(400, np.float32)
    expected[100:300] += 2 * ramp()
    np.testing.assert_array_equal(whole, expected)
    np.testing.assert_array_equal(x, ramp() + 2 * expected[::2])


def test_a_kernel_and_then_a_function_on_resident_arrays(mk, device):
    x, y = tw.to_device(ramp() / 100, device), tw.to_device(np.ones((3, 200), np.float32), device)
    result = mk.submit(softmax, y, after=mk.submit(axpy, x, y[1], TWO)).result()
    assert result.device == device
    rows = np.ones((3, 200), np.float32)
    rows[1] += 2 * (ramp() / 100)
    np.testing.assert_array_equal(np.asarray(y), rows)
    np.testing.assert_allclose(np.asarray(result), softmax.__wrapped__(rows), rtol=1e-5)


def test_a_fault_fails_its_dependants_and_the_rest_go_on(mk):
    positions, out, log = np.arange(20, dtype=np.int32), np.zeros(20, np.float32), new_log()
    wrong = np.where(positions == 13, -5, positions)
    bad = mk.submit(gather, ramp(), wrong, np.zeros(20, np.float32))
    grandchild = mk.submit(note, log, np.int32(1), after=mk.submit("noop", after=bad))
    too_short = mk.submit(axpy, ramp(), ramp(10), TWO)
    mk.submit(gather, ramp(), positions, out)
    mk.submit(note, log, np.int32(2), after=mk.submit("fence"))
    report = mk.drain()
    assert (report.done, report.faults, report.skipped) == (3, 2, 2)
    for ticket in (bad, grandchild, mk.submit("noop", after=bad)):
        with pytest.raises(tw.BoundsError, match=r"array x: index -5 .* extent is 200"):
            ticket.result()
    with pytest.raises(tw.BoundsError, match="array y: index 199"):
        too_short.result()
    assert entries(log) == [2]
    np.testing.assert_array_equal(out, ramp(20))


def test_built_ins(mk, device):
    cells, copy = tw.to_device(np.zeros(3, np.float32), device), np.zeros(3, np.float32)
    counts, last, found = tw.to_device(np.zeros(2, np.int32), device), (), []
    for op, *args in [
        ("store", cells, 1, 1.5),
        ("cas", cells, 1, 7.0, 3.0),
        ("cas", cells, -2, 1.5, -2.0),
        ("atomic_add", counts, 1, 5),
        ("load", counts, 1),
        ("copy", copy, cells),
    ]:
        found.append(last := mk.submit(op, *args, after=last))
    assert [ticket.result() for ticket in found] == [None, 1.5, 1.5, 0, 5, None]
    assert copy.tolist() == [0, -2, 0]


def test_many_dependencies_and_a_full_ring(device, mode):
    log = tw.to_device(new_log(), device)
    with tw.Megakernel(OPS, slots=12, device=device, mode=mode) as mk:
        earlier = [mk.submit(note, log, np.int32(1), priority="idle") for _ in range(23)]
        mk.submit(note, log, np.int32(2), after=earlier, priority="urgent")
    assert entries(log) == [1] * 23 + [2]


def test_tenants_cancellation_and_shutdown(mk):
    log, tenant = new_log(), mk.tenant("held", quota=2)
    tenant.pause()
    held, dropped = (mk.submit(note, log, np.int32(n), tenant="held") for n in (1, 2))
    with pytest.raises(tw.Error, match="quota of 2"):
        mk.submit("noop", tenant="held")
    orphan, fence = mk.submit("noop", after=dropped), mk.submit("fence")
    mk.submit(note, log, np.int32(3))
    assert dropped.cancel()
    assert mk.drain().queued == 2 and not fence.done()
    late = mk.submit(note, log, np.int32(4), after=mk.submit("shutdown"))
    tenant.resume()
    assert mk.drain().by_tenant == {None: 3, "held": 1}
    assert entries(log) == [3, 1] and not held.cancel()
    for ticket in (dropped, orphan, late):
        with pytest.raises(CancelledError):
            ticket.result()
    with pytest.raises(tw.Error, match="closed"):
        mk.submit("noop")


def test_await_and_the_life_of_arguments(mk):
    async def main():
        return await ticket

    log = new_log()
    ticket, watch = mk.submit(note, log, np.int32(1)), weakref.ref(log)
    del log
    assert asyncio.run(main()) is None
    gc.collect()
    assert watch() is None


def test_what_a_device_cannot_run_is_refused_at_submission(device, mode):
    @tw.kernel
    def talk(x):
        print(x[0])

    @tw.kernel
    def steered(x, count):
        for i in tw.tiles(count[0]):
            x[i] = 0

    unique, odd = tw.jit(np.unique), np.zeros(41, np.uint8)[1:].view(np.float32)
    with tw.Megakernel([talk, steered, unique, axpy], device=device, mode=mode) as mk:
        for reason, op, *args in [
            ("it prints", talk, ramp()),
            ("steer its outermost loops", steered, ramp(), np.ones(1, np.int32)),
            ("not aligned", axpy, odd, ramp(), TWO),
        ]:
            with pytest.raises(tw.DeviceError, match=reason):
                mk.submit(op, *args)
        with pytest.warns(tw.FallbackWarning), pytest.raises(tw.DeviceError, match="NumPy"):
            mk.submit(unique, ramp())
        assert mk.report().queued == 0
