import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.triton import host


@pytest.fixture
def memory():
    return host.memory_for("cuda")


def test_there_is_one_memory_for_a_device(memory):
    assert host.memory_for("cuda:0") is memory
    assert memory.device == "cuda"


def test_bytes_move_at_any_offset(memory):
    data = np.frombuffer(bytes(range(11)), np.uint8)  # Read-only.
    buffer = memory.allocate(16)
    memory.write(buffer, 3, data)
    copy = memory.copy(buffer, 4, 7)
    memory.write(buffer, 4, data)
    assert memory.read(copy, 1, 5).tolist() == [2, 3, 4, 5, 6]
    assert memory.read(buffer, 3, 3).tolist() == [0, 0, 1]


def test_nothing_can_be_allocated_and_moved(memory):
    buffer = memory.allocate(0)
    memory.write(buffer, 0, np.empty(0, np.uint8))
    assert memory.read(memory.copy(buffer, 0, 0), 0, 0).size == 0


@pytest.mark.parametrize("size", [2**60, 2**70])
def test_running_out_of_memory_leaves_the_device_usable(memory, size):
    with pytest.raises(tw.DeviceError, match="cuda is out of memory"):
        memory.allocate(size)
    assert memory.address(memory.allocate(8))
