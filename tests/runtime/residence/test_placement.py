import pickle

import numpy as np
import pytest

import tunewright as tw
from tests.stand_in import Tensor, plug_in
from tunewright.runtime.overlap import may_overlap

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "x",
    [GRID, GRID.T, GRID[:, ::-2], GRID[:0], GRID[0, 0, 1], np.broadcast_to(7, (2, 3)), [1, 2]],
)
def test_an_array_comes_home_as_it_left(card, x):
    home = np.asarray(tw.to_device(x, "card"))
    np.testing.assert_array_equal(home, np.asarray(x), strict=True)
    assert card.log["written"] == home.nbytes


def test_the_public_face(card):
    x = tw.to_device(GRID, "card")
    assert (x.shape, x.dtype, x.ndim, x.size, len(x)) == ((2, 3, 4), np.float32, 3, 24, 2)
    assert (x.device, repr(x)) == ("card", "<float32[2,3,4] on card>")
    assert float(x[1, 0, 2]) == 14 and not x[0, 0, 0]
    assert [row.shape for row in x] == [(3, 4), (3, 4)]
    np.testing.assert_array_equal(x.T, GRID.T)


@pytest.mark.parametrize(
    "index",
    [-1, (), np.s_[..., ::-2], np.s_[None, 1, :, None], np.s_[:, 5:], np.s_[0, ..., 1], np.int8(1)],
)
def test_basic_indexing_gives_numpys_view(card, index):
    x = tw.to_device(GRID, "card")
    assert x[index].buffer is x.buffer
    np.testing.assert_array_equal(np.asarray(x[index]), GRID[index], strict=True)


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda x: x + 1, TypeError, "tw.jit"),
        (lambda x: GRID * x, TypeError, "np.multiply"),
        (lambda x: x == 0, TypeError, "np.asarray"),
        (lambda x: x.sum(), AttributeError, "`sum`"),
        (lambda x: x.__setitem__(0, 1), TypeError, "setitem"),
        (lambda x: x[[0, 1]], TypeError, "integers and slices"),
        (lambda x: x[2], IndexError, "out of bounds"),
        (lambda x: np.asarray(x, copy=False), ValueError, "without a copy"),
        (np.from_dlpack, BufferError, "card cannot share"),
        (pickle.dumps, TypeError, "np.asarray"),
    ],
)
def test_the_rest_is_refused_clearly(card, use, error, words):
    with pytest.raises(error, match=words):
        use(tw.to_device(GRID, "card"))


def test_moving_between_devices(card, monkeypatch):
    plug_in(monkeypatch, "other")
    x = tw.to_device(GRID, "card")
    assert tw.to_device(x, "card") is x
    assert tw.to_device(Tensor(x), "card").buffer is x.buffer
    moved = tw.to_device(x, "other")
    assert moved.device == "other"
    np.testing.assert_array_equal(tw.to_device(moved, "cpu"), GRID, strict=True)


def test_what_cannot_be_moved(card):
    with pytest.raises(TypeError, match="object"):
        tw.to_device(np.ones(2, object), "card")
    for name in ("tpu", "cuda:sm_90", None):
        with pytest.raises(tw.DeviceError, match=repr(name)):
            tw.to_device(GRID, name)


def test_overlap_is_as_numpys(card):
    x = tw.to_device(GRID, "card")
    parts = [np.s_[0], np.s_[1], np.s_[..., 0], np.s_[..., 1::2], np.s_[::-1, 1], np.s_[:0]]
    for first in parts:
        for second in parts:
            assert may_overlap(x[first], x[second]) == np.shares_memory(GRID[first], GRID[second])
    assert not may_overlap(x, GRID)


def test_a_present_device_is_listed(card, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    assert "card" in [device.name for device in tw.devices()]
