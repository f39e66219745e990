from concurrent.futures import CancelledError

import numpy as np
import pytest

import tunewright as tw
from tests.megakernel.ops import OPS, entries, holding, needs_two_cores, new_log, note, poke


@pytest.fixture
def mk():
    with tw.Megakernel(OPS, slots=8) as megakernel:
        yield megakernel


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_atomics(mk, dtype):
    whole, most = np.zeros((3, 4), dtype), np.iinfo(dtype).max
    x = whole[::-1, ::2]
    assert mk.submit("store", x, (0, -1), most - 5).result() is None
    assert mk.submit("atomic_add", x, (0, 1), 5).result() == most - 5
    assert mk.submit("cas", x, (0, 1), 7, 1).result() == most
    assert mk.submit("cas", x, (0, 1), most, 9).result() == most
    loaded = mk.submit("load", whole, (2, 2)).result()
    assert loaded == 9 == whole.sum() and type(loaded) is dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(mk, dtype):
    x = np.zeros(2, dtype)
    stored = mk.submit("store", x, 1, -1.5)
    assert mk.submit("cas", x, 1, -1.5, 2, after=stored).result() == -1.5 and x.tolist() == [0, 2]


@pytest.mark.parametrize("size", [0, 1, 1023, 5000])
def test_copy(mk, size):
    source, room = np.arange(size, dtype=np.int16), np.full(size + 2, -1, np.int16)
    mk.submit("copy", room[1:-1], source).result()
    assert room.tolist() == [-1, *source, -1]


def test_batches(mk):
    x = np.zeros(100, np.int32)
    stores = mk.submit_many("store", [(x, n, n) for n in range(100)])
    assert mk.submit_many("noop", [()] * 9000, after=stores).result() == [None] * 9000
    assert x.tolist() == [*range(100)]
    with pytest.raises(TypeError, match="no arguments"):
        mk.submit_many("noop", [(), (1,)])
    assert mk.report().by_opcode == {"store": 100, "noop": 9000}


X = np.zeros(4, np.int64)


@pytest.mark.parametrize(
    ("error", "args"),
    [
        (TypeError, ("noop", 1)),
        (TypeError, ("load", [1], 0)),
        (IndexError, ("load", X, 4)),
        (IndexError, ("load", X, (0, 0))),
        (TypeError, ("load", X.astype(np.int8), 0)),
        (TypeError, ("load", X.astype(">i8"), 0)),
        (ValueError, ("load", X.view(np.int8)[1:9].view(np.int64), 0)),
        (TypeError, ("store", X, 0, 1.5)),
        (OverflowError, ("store", X, 0, 2**63)),
        (ValueError, ("store", np.broadcast_to(X, 4), 0, 1)),
        (TypeError, ("atomic_add", X.astype(float), 0, 1)),
        (ValueError, ("copy", X, X[:2].copy())),
        (ValueError, ("copy", X[:2], X[1:3])),
        (ValueError, ("copy", X[::2], X[:2].copy())),
        (TypeError, ("copy", X.astype(object), X.astype(object))),
    ],
)
def test_wrong_arguments(mk, error, args):
    with pytest.raises(error):
        mk.submit(*args)


@needs_two_cores
@pytest.mark.filterwarnings("ignore:a task of .* failed")
def test_a_fence_waits_for_earlier_work_only(mk):
    log = new_log()
    mk.submit(poke, np.zeros(1), 5)
    with holding(mk):
        fence = mk.submit("fence", priority="urgent")
        for n in range(20):
            mk.submit(note, log, n).result()
        assert not fence.done()
    assert fence.result() is None


@pytest.mark.parametrize("mode", ["persistent", "once"])
def test_shutdown(mode):
    log = new_log()
    with tw.Megakernel(OPS, mode=mode) as mk:
        mk.tenant("first").pause()
        mk.submit(note, log, 1, tenant="first")
        shutdown = mk.submit("shutdown")
        late = mk.submit(note, log, 2, after=shutdown)
        mk.tenant("first").resume()
        shutdown.result()
        with pytest.raises(CancelledError):
            late.result()
        with pytest.raises(tw.Error, match="closed"):
            mk.submit("noop")
    assert entries(log) == [1]
