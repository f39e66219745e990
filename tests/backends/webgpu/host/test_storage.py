import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tunewright import DeviceError
from tunewright.backends.webgpu import adapter, host
from tunewright.backends.webgpu.host import buffers
from tunewright.backends.webgpu.host.storage import WebGpuMemory


@pytest.fixture
def memory():
    """One of this test's own, whose buffers hold 1 KiB at most."""
    return WebGpuMemory(replace(adapter.portable(), binding_size=512, buffer_size=1024))


def test_any_bytes_are_written_read_and_copied(memory):
    rng = np.random.default_rng(0)
    mirror = rng.integers(0, 256, 3001, np.uint8)
    buffer = memory.allocate(mirror.size)
    memory.write(buffer, 0, mirror)
    stretches = [
        (0, 0),
        (1, 2),
        (1023, 1026),
        (2999, 3001),
        *np.sort(rng.integers(0, 3002, (20, 2))).tolist(),
    ]
    for begin, end in stretches:
        mirror[begin:end] = rng.integers(0, 256, end - begin)
        memory.write(buffer, begin, mirror[begin:end])
        copy = memory.copy(buffer, begin, end - begin)
        assert_array_equal(memory.read(buffer, 0, mirror.size), mirror)
        assert_array_equal(memory.read(buffer, begin, end - begin), mirror[begin:end])
        assert_array_equal(memory.read(copy, 0, end - begin), mirror[begin:end])


def test_a_dropped_buffer_is_lent_again_and_a_live_one_is_not(memory):
    first, second = memory.allocate(1000), memory.allocate(1000)
    address = memory.address(first)
    assert abs(memory.address(second) - address) >= 1000
    del first
    assert memory.address(memory.allocate(1000)) == address


def test_a_buffer_that_died_in_a_cycle_is_fit_to_lend_again(memory):
    cycle = [memory.allocate(4)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    buffer = memory.allocate(4)
    memory.write(buffer, 0, np.arange(4, dtype=np.uint8))
    assert memory.read(buffer, 0, 4).tolist() == [0, 1, 2, 3]


def test_the_pool_is_bounded(memory, monkeypatch):
    monkeypatch.setattr(buffers, "POOL_BYTES", 4096)
    held = [memory.allocate(size) for size in range(256, 6000, 256)]
    held.reverse()
    del held
    gc.collect()
    assert 0 < memory.pool.idle_bytes <= 4096


def test_threads_get_their_own_bytes_back():
    def round_trips(number):
        memory = host.memory()
        for size in range(1, 400, 37):
            buffer = memory.allocate(size)
            memory.write(buffer, 0, np.full(size, number, np.uint8))
            assert (memory.read(buffer, 0, size) == number).all()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(round_trips, range(8)))


def test_running_out_of_memory_loses_nothing():
    memory = host.memory()
    buffer = memory.allocate(4)
    memory.write(buffer, 0, np.arange(4, dtype=np.uint8))
    with pytest.raises(DeviceError, match="out of memory"):
        memory.allocate(1 << 50)
    assert memory.read(buffer, 0, 4).tolist() == [0, 1, 2, 3]


def test_a_lost_device_is_an_error_from_then_on(memory):
    buffer = memory.allocate(4)
    memory.gpu.wgpu.destroy()
    for use in (lambda: memory.read(buffer, 0, 4), lambda: memory.allocate(4)):
        with pytest.raises(DeviceError, match="device was lost"):
            use()
