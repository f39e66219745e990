"""Groups that wait for one another and for the host."""

import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.gpu import threads
from tests.megakernel.gpu.ops import OPS, TWO, axpy, entries, gather, new_log, note, ramp
from tests.megakernel.ops import wait_until
from tunewright.backends.triton.host import offline
from tunewright.megakernel import template
from tunewright.megakernel.gpu import compiled, feed
from tunewright.megakernel.gpu.offline import compile_ring
from tunewright.runtime.devices import backend_for
from tunewright.runtime.residence.placement import memory_of


@tw.kernel
def advance(x, turn):
    for i in tw.tiles(len(x), size=4):
        assert x[i].min() == x[i].max() == turn
        x[i] += 1


@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_each_tile_runs_once_and_in_order_on_real_threads(mode, monkeypatch):
    threads.plug_in(monkeypatch)
    monkeypatch.setattr(feed, "ITEMS", 64)
    turns = 250

    def produce(seed):
        x, last = tw.to_device(np.zeros(40, np.int32), "card"), ()
        for turn in map(np.int32, range(turns)):
            priority = random.Random(seed + int(turn)).randrange(5)
            last = mk.submit(advance, x, turn, after=last, priority=priority)
        last.result()
        return np.asarray(x).tolist()

    with tw.Megakernel([advance], slots=7, device="card", mode=mode) as mk:
        if mode == "persistent":
            mk._ring._feed._published = 2**31 - 500  # So that the count of items wraps.
        with ThreadPoolExecutor(4) as producers:
            assert list(producers.map(produce, range(4))) == [[turns] * 40] * 4
        assert mk.report().done == 4 * turns


@pytest.mark.gpu("cuda")
@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_groups_that_are_not_resident_cannot_hang_it(mode, monkeypatch):
    """The interpreter starts a group only when the one before it has left."""
    monkeypatch.setattr(memory_of("cuda"), "surely_resident", 3)
    x, y, last = tw.to_device(ramp(), "cuda"), tw.to_device(ramp(), "cuda"), ()
    with tw.Megakernel(OPS, workers=10**6, device="cuda", mode=mode) as mk:
        for _ in range(3):
            last = mk.submit(axpy, x, y, TWO, after=last)
        assert mk.drain().done == 3 and mk.workers < 10**6
    np.testing.assert_array_equal(np.asarray(y), 7 * ramp())


def test_an_idle_kernel_leaves_and_comes_back_for_work(monkeypatch):
    memory, before = threads.plug_in(monkeypatch), threading.active_count()
    log = tw.to_device(new_log(), "card")
    with tw.Megakernel(OPS, device="card") as mk:
        for name in (1, 2):
            launches = memory.log["batches"]
            mk.submit(note, log, np.int32(name))
            wait_until(lambda name=name: name in entries(log) and mk._ring._stream.is_idle())
            assert memory.log["batches"] > launches
    assert threading.active_count() <= before


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_the_parent(monkeypatch):
    threads.plug_in(monkeypatch)
    with tw.Megakernel(device="card") as mk:
        mk.tenant("held").pause()
        ticket = mk.submit("noop", tenant="held")
        if not (child := os.fork()):
            try:
                ticket.result()
            except tw.Error as error:
                mk.close()
                os._exit("parent" not in str(error))
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_lost_device_fails_the_tickets_and_closes_the_ring(monkeypatch):
    def lost(*_):
        raise tw.DeviceError("card is lost")

    threads.plug_in(monkeypatch)
    monkeypatch.setattr(threads.Stream, "launch", lost)
    with tw.Megakernel(device="card") as mk:
        with pytest.raises(tw.DeviceError, match="lost"):
            mk.submit("noop").result()
        with pytest.raises(tw.Error, match="closed"):
            mk.submit("noop")


def test_a_program_that_does_not_compile_fails_only_the_tasks_that_need_it(monkeypatch):
    def refuse(*_):
        raise tw.CompileError("too large")

    threads.plug_in(monkeypatch)
    with tw.Megakernel(OPS, device="card") as mk:
        mk.submit("noop").result()
        monkeypatch.setattr(compiled, "load_kernel", refuse)
        with pytest.raises(tw.CompileError, match="too large"):
            mk.submit(axpy, ramp(), ramp(), TWO).result()
        assert mk.submit("noop").result() is None


@pytest.mark.gpu("cuda")
def test_the_ptx_orders_memory_and_loads_vectors():
    @tw.kernel
    def double(x):
        for i in tw.tiles(len(x), size=1024):
            x[i] *= 2

    x = np.zeros(4112, np.float32)
    x = x[-x.ctypes.data % 16 // 4 :][:4096]
    calls = [(double, (x,)), (gather, (ramp(), np.zeros(8, np.int32), ramp(8)))]
    ring = compile_ring(backend_for("cuda:sm_90"), "cuda:sm_90", 128, calls)
    ptx = offline.assemble(ring, "sm_90")[0]["ptx"]
    ordered = {
        "ld.global.sys.acquire": "what the host has published",
        "ld.global.gpu.acquire": "the status of a need",
        "atom.global.gpu.acq_rel.add": "a share's arrival",
        "atom.global.gpu.release.exch": "the status, for dependants",
        "atom.global.sys.release.exch": "the status, for the host",
    }
    assert [what for instruction, what in ordered.items() if instruction not in ptx] == []
    assert "ld.global.v4" in ptx
    # The host's memory is only read, or stored to: a GPU cannot update it atomically.
    assert set(re.findall(r"atom\.global\.sys\.\w+\.(\w+)", ptx)) == {"exch"}


def test_templates_compile_for_gpus_that_are_not_there():
    assert 'sem="acquire", scope="sys"' in template(128, 64).compile("cuda:sm_90").source
    assert "@workgroup_size(64)" in template(64, 8, mode="once").compile("webgpu:portable").source
    with pytest.raises(tw.DeviceError, match="cannot be persistent"):
        template(64, 8).compile("webgpu:portable")
