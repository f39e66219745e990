import threading
from dataclasses import dataclass

import numpy as np
import pytest

from tunewright.support.errors import TuneError
from tunewright.tuning.checking.copies import Copies

LAYOUTS = {
    "step": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1, ::-2],
    "fortran": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[0], (10**9, 8)),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
    "unaligned": lambda x: x.ravel().view(np.uint8)[1:33].view(np.float64),
    "read-only": lambda x: np.frombuffer(x.tobytes()),
    "0-d": lambda x: x[1, 2, ...],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_is_kept(layout):
    array = LAYOUTS[layout](np.arange(48.0).reshape(6, 8))
    copies = Copies((array,), None)
    [copy] = copies.call.args
    assert (copy.shape, copy.strides, copy.dtype) == (array.shape, array.strides, array.dtype)
    assert copy.flags.writeable == array.flags.writeable
    assert copy.ctypes.data % 64 == array.ctypes.data % 64
    assert copy.flat[:100].tobytes() == array.flat[:100].tobytes()
    assert not np.may_share_memory(copy, array)
    assert not copies.changes()


def test_overlap_and_identity_survive_nesting():
    @dataclass
    class Box:
        tail: np.ndarray

    x = np.arange(10.0)
    copies = Copies((x, [{"same": x}], np.empty((0, 3))), {"box": Box(x[:4:-1])})
    (whole, nested, empty), box = copies.call.args, copies.call.kwargs["box"]
    box.tail[0] = -1
    assert nested[0]["same"] is whole and empty.shape == (0, 3)
    assert whole[9] == -1 and x[9] == 9


def test_changes_are_found_and_undone():
    copies = Copies((np.zeros(3), np.full(3, np.nan), [3, 1], np.random.default_rng(1)), None)
    copies.call.args[0][1] = -0.0
    assert copies.changes() == ((0,), False)
    first_draw = copies.call.args[3].random()
    assert copies.changes() == ((0,), True)
    copies.call.args[2].sort()
    copies.restore(copies.changes())
    assert not copies.changes()
    assert copies.call.args[2] == [3, 1] and copies.call.args[3].random() == first_draw


def test_what_cannot_be_copied_points_to_the_input_generator():
    with pytest.raises(TuneError, match=r"lock.*input generator"):
        Copies((threading.Lock(),), None)
