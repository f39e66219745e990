import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.gpu.ops import OPS, TWO, axpy, entries, gather, new_log, note, ramp
from tunewright.backends.webgpu import adapter
from tunewright.megakernel.gpu import layout
from tunewright.runtime.residence.placement import memory_of

on_both = pytest.mark.parametrize("device", ["webgpu", "cuda"])


@on_both
def test_nothing_runs_before_the_drain_which_launches_by_waves_at_most(device):
    x, rows = ramp(), np.zeros((3, 200), np.float32)
    with tw.Megakernel(OPS, device=device, mode="once") as mk:
        for row in rows:
            mk.submit(axpy, x, row, TWO, after=mk.submit(axpy, x, row, TWO))
        x += 1
        before = tw.stats().launches
        assert not rows.any() and mk.report().queued == 6
        assert mk.drain().by_opcode == {"axpy": 6}
        assert tw.stats().launches - before == {"webgpu": 2, "cuda": 1}[device]
    np.testing.assert_array_equal(rows, [4 * x] * 3)


@on_both
def test_report_only_reads_back_the_control_block_alone(device, monkeypatch):
    given = ramp(), ramp(), np.full(20, 200, np.int32), ramp(20)
    x, y, positions, out = (tw.to_device(each, device) for each in given)
    memory, sizes = memory_of(device), []
    read = memory.read
    monkeypatch.setattr(memory, "read", lambda *args: sizes.append(args[-1]) or read(*args))
    with tw.Megakernel(OPS, device=device, mode="once") as mk:
        good, bad = mk.submit(axpy, x, y, TWO, tenant="t"), mk.submit(gather, x, positions, out)
        mk.submit("noop", after=bad)
        report = mk.drain(report_only=True)
        assert sizes == [4 * layout.HELD_AT]
        assert report[:8] == (0, 0, 1, 1, 1, 0, {"axpy": 1}, {"t": 1})
        assert good.done()
        with pytest.raises(tw.BoundsError, match="index 200"):
            bad.result()
        assert mk.report()[:8] == report[:8]
    np.testing.assert_array_equal(np.asarray(y), 3 * ramp())


@on_both
def test_priorities_order_what_is_ready(device):
    log = new_log()
    with tw.Megakernel(OPS, workers=1, device=device, mode="once") as mk:
        for priority in (2, 4, 0, 3, 1):
            ticket = mk.submit(note, log, np.int32(priority), priority=priority)
        mk.submit(note, log, np.int32(9), priority="urgent", after=ticket)
    assert entries(log) == [0, 1, 9, 2, 3, 4]


@on_both
def test_a_failed_drain_fails_its_tickets_and_leaves_the_ring_usable(device, monkeypatch):
    def refuse(launches):
        raise tw.DeviceError("out of memory")

    with tw.Megakernel(OPS, device=device, mode="once") as mk:
        ticket = mk.submit("noop")
        with monkeypatch.context() as patch, pytest.raises(tw.DeviceError):
            patch.setattr(memory_of(device), "run", refuse)
            mk.drain()
        with pytest.raises(tw.DeviceError, match="out of memory"):
            ticket.result()
        assert mk.submit("noop").result() is None


@pytest.mark.gpu("webgpu")
def test_the_least_adapter_will_do():
    x, y, out = ramp(), ramp(), ramp(8)
    with (
        adapter.restricted(adapter.portable()),
        tw.Megakernel(OPS, device="webgpu", mode="once") as mk,
    ):
        first = mk.submit(axpy, x, y, TWO)
        mk.submit(gather, y, np.arange(8, dtype=np.int32), out, after=first)
        with pytest.raises(tw.BoundsError, match="index -1 "):
            mk.submit(gather, x, np.full(8, -1, np.int32), ramp(8)).result()
    np.testing.assert_array_equal(out, 3 * ramp(8))


@pytest.mark.parametrize(
    ("device", "options", "words"),
    [
        ("webgpu", {}, "cannot be persistent.*forward progress.*once"),
        ("webgpu", {"mode": "once", "io": True}, "cannot poll for I/O"),
        ("cuda", {"io": True}, "cannot poll for I/O"),
        ("interpreter", {}, "not on interpreter"),
    ],
)
def test_what_a_device_lacks_is_refused(device, options, words):
    with pytest.raises(tw.DeviceError, match=words):
        tw.Megakernel(OPS, device=device, **options)
