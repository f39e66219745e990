import numpy as np
from numpy._core.multiarray import get_handler_name

from tunewright.backends.cpu.native.buffers import buffers
from tunewright.backends.cpu.native.routines.blocks import MAX_BLOCKS


def empty(size):
    return buffers().empty(np.dtype(np.uint8), (size,), (1,))


def test_live_arrays_are_aligned_and_apart():
    for _ in range(3):
        arrays = [empty(40_000 + 999 * n) for n in range(2 * MAX_BLOCKS)]
        for n, array in enumerate(arrays):
            array[:] = n
        assert all((array == n).all() for n, array in enumerate(arrays))
        assert all(array.ctypes.data % 64 == 0 and array.flags.owndata for array in arrays)


def test_numpy_keeps_its_own_allocator():
    assert get_handler_name(empty(50_000)) == "tunewright"
    assert get_handler_name(np.empty(50_000)) == "default_allocator"


def test_an_array_can_be_resized():
    array = empty(50_000)
    array[:] = 7
    array.resize(5_000_000, refcheck=False)
    assert (array[:50_000] == 7).all() and not array[50_000:].any()
    array.resize(10, refcheck=False)
    assert (array == 7).all()


def test_only_the_newest_blocks_are_kept():
    size = 77_000
    arrays = [empty(size) for _ in range(3 * MAX_BLOCKS)]
    addresses = [array.ctypes.data for array in arrays]
    while arrays:
        arrays.pop()
    again = [empty(size) for _ in range(MAX_BLOCKS)]
    assert [array.ctypes.data for array in again] == addresses[:MAX_BLOCKS]
