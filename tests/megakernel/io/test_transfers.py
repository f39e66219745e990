"""Reads and writes move the right bytes, in the order that their dependencies give."""

import asyncio
import errno
import os
import resource
from concurrent.futures import CancelledError

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.native.routines.transfers import BOUNCE_BYTES, PIECE_BYTES

WAIT = 30


@tw.kernel
def increment(x):
    for i in tw.tiles(x.shape[0]):
        x[i] = x[i] + 1


@pytest.fixture(params=["persistent", "once"])
def mk(request):
    with tw.Megakernel([increment], slots=16, mode=request.param, io=True) as mk:
        yield mk


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "numbers.bin"
    np.arange(1000, dtype=np.int32).tofile(path)
    return path


def test_a_read_fills_the_array_from_its_offset(mk, path):
    into = np.zeros((4, 5), np.int32)
    assert mk.read(path, into, offset=40).result(WAIT) is into
    np.testing.assert_array_equal(into.ravel(), np.arange(10, 30))


def test_a_write_changes_its_range_alone(mk, path):
    assert mk.write(path, np.int32([-1, -2]), 8).result(WAIT) is None
    np.testing.assert_array_equal(np.fromfile(path, np.int32), [0, 1, -1, -2, *range(4, 1000)])


def test_a_write_creates_its_file_as_open_does(mk, tmp_path):
    mk.write(os.fsencode(tmp_path / "né w"), np.uint8([7]), 3).result(WAIT)
    (tmp_path / "peer").write_bytes(b"")
    assert (tmp_path / "né w").read_bytes() == b"\0\0\0\7"
    assert (tmp_path / "né w").stat().st_mode == (tmp_path / "peer").stat().st_mode


LAYOUTS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "rows with gaps": lambda a: a[:, 1:, :-4],
    "reversed steps": lambda a: a[::-2, ::3, ::-1],
    "axes of one": lambda a: a[:, None, 3:4, ::2],
    "one element": lambda a: a[2, 3, 4, ...],
    "empty": lambda a: a[:, :0, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.bfloat16, ">f8", "i4,S3"])
def test_any_layout_lies_in_the_file_in_c_order(layout, dtype, tmp_path):
    shape, dtype, path = (37, 91, 101), np.dtype(dtype), tmp_path / "array.bin"
    noise = np.random.default_rng(0).bytes(np.prod(shape) * dtype.itemsize)
    assert len(noise) > BOUNCE_BYTES
    source = LAYOUTS[layout](np.frombuffer(noise, dtype).reshape(shape))
    whole, expected = np.zeros(shape, dtype), np.zeros(shape, dtype)
    LAYOUTS[layout](expected)[...] = source
    with tw.Megakernel(io=True) as mk:
        mk.read(path, LAYOUTS[layout](whole), after=mk.write(path, source)).result(WAIT)
    assert path.read_bytes() == source.tobytes()
    assert whole.tobytes() == expected.tobytes()


def test_a_broadcast_array_is_written_in_full(mk, path):
    mk.write(path, np.broadcast_to(np.int32([5, 6]), (500, 2))).result(WAIT)
    np.testing.assert_array_equal(np.fromfile(path, np.int32), [5, 6] * 500)


def test_a_range_of_several_pieces_beyond_four_gigabytes(mk, path):
    values = np.arange(PIECE_BYTES // 2 + 3, dtype=np.int32)
    written = mk.write(path, values, 2**32 + 1)
    got = mk.read(path, np.empty_like(values), 2**32 + 1, after=written).result(WAIT)
    np.testing.assert_array_equal(got, values)
    assert path.stat().st_size == 2**32 + 1 + values.nbytes
    path.unlink()


def test_a_chain_of_transfers_and_tasks_through_a_small_ring(mk, path):
    last, buffers = (), np.zeros((3, 1000), np.int32)
    for turn in range(200):
        x = buffers[turn % 3]
        last = mk.write(path, x, after=mk.submit(increment, x, after=mk.read(path, x, after=last)))
    last.result(WAIT)
    np.testing.assert_array_equal(np.fromfile(path, np.int32), np.arange(1000) + 200)
    assert mk.report().done == 600


def test_a_fence_and_a_drain_wait_for_transfers(mk, tmp_path):
    values = np.ones(PIECE_BYTES, np.uint8)
    first = mk.write(tmp_path / "first", values)
    mk.submit("fence").result(WAIT)
    assert first.done()
    second = mk.write(tmp_path / "second", values)
    mk.drain()
    assert second.done()


def test_a_transfer_can_be_awaited(mk, path):
    async def last_value():
        return await mk.read(path, np.empty(1, np.int32), 3996)

    assert asyncio.run(last_value()) == 999


def test_the_path_is_fixed_at_submission(path, monkeypatch):
    with tw.Megakernel(mode="once", io=True) as mk:
        monkeypatch.chdir(path.parent)
        ticket = mk.read(path.name, np.empty(2, np.int32))
        monkeypatch.chdir(path.parent.parent)
        assert list(ticket.result(WAIT)) == [0, 1]


def test_a_cancelled_write_touches_nothing(tmp_path):
    with tw.Megakernel(mode="once", io=True) as mk:
        ticket = mk.write(tmp_path / "never", np.ones(4))
        assert ticket.cancel()
    with pytest.raises(CancelledError):
        ticket.result()
    assert not (tmp_path / "never").exists()


def test_many_tickets_need_few_descriptors(path):
    into, limits = np.zeros((1000, 1), np.int32), resource.getrlimit(resource.RLIMIT_NOFILE)
    with tw.Megakernel(slots=1024, mode="once", io=True) as mk:
        highest = max(map(int, os.listdir("/dev/fd")))
        resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 8, limits[1]))
        try:
            for number, row in enumerate(into):
                mk.read(path, row, 4 * number)
            report = mk.drain()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert report.done == 1000
    np.testing.assert_array_equal(into.ravel(), np.arange(1000))


def test_a_short_read_keeps_what_came_and_fails_only_its_dependants(mk, path):
    into, other = np.full(20, -1, np.int32), np.zeros(4, np.int32)
    short = mk.read(path, into[::2], 3988)
    dependant, bystander = mk.submit(increment, into, after=short), mk.submit(increment, other)
    for ticket in (short, dependant):
        with pytest.raises(
            EOFError, match=r"numbers\.bin' ended after 12 of 40 bytes at offset 3,988"
        ):
            ticket.result(WAIT)
    bystander.result(WAIT)
    assert list(into[:7]) == [997, -1, 998, -1, 999, -1, -1]
    assert list(other) == [1] * 4
    assert mk.report().faults == 1


def test_a_write_after_a_failure_does_not_happen(mk, tmp_path):
    x = np.zeros(4)
    written = mk.write(tmp_path / "out", x, after=mk.read(tmp_path / "missing", x))
    with pytest.raises(FileNotFoundError, match="missing"):
        written.result(WAIT)
    assert not (tmp_path / "out").exists()


def missing(folder):
    return folder / "no" / "such"


def pipe(folder):
    os.mkfifo(folder / "pipe")
    return folder / "pipe"


@pytest.mark.parametrize(
    ("method", "make", "code"),
    [
        ("read", missing, errno.ENOENT),
        ("write", missing, errno.ENOENT),
        ("read", lambda folder: folder, errno.EISDIR),
        ("write", lambda folder: folder, errno.EISDIR),
        ("read", pipe, errno.ESPIPE),
        ("write", pipe, errno.ENXIO),
        ("read", lambda folder: folder / ("long" * 100), errno.ENAMETOOLONG),
    ],
)
def test_system_errors_name_the_path_and_the_cause(mk, tmp_path, method, make, code):
    path = make(tmp_path)
    with pytest.raises(OSError, match=os.strerror(code)) as caught:
        getattr(mk, method)(path, np.zeros(4)).result(WAIT)
    assert (caught.value.errno, caught.value.filename) == (code, str(path))


def test_a_write_that_runs_out_of_room_says_how_far_it_got(mk, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    mk.submit("noop").result(WAIT)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        ticket = mk.write(tmp_path / "large", np.ones(3 << 20, np.uint8))
        mk.drain()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(OSError, match="write stopped after 1,048,576 of 3,145,728 bytes") as caught:
        ticket.result()
    assert caught.value.errno == errno.EFBIG


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("f", [1, 2]), TypeError, "NumPy array, not list"),
        (("f", np.empty(2, object)), TypeError, "holds pointers"),
        (("f", np.frombuffer(b"ab", np.uint8)), ValueError, "read-only"),
        (("f", np.empty(2), -1), ValueError, "offset -1"),
        (("f", np.empty(2), 2**63 - 8), ValueError, "no file has 16 bytes"),
        (("f", np.empty(2), 1.0), TypeError, "integer"),
        (("f\0g", np.empty(2)), ValueError, "null character"),
        ((3, np.empty(2)), TypeError, "PathLike"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, error, message):
    with tw.Megakernel(io=True) as mk, pytest.raises(error, match=message):
        mk.read(*arguments)


def test_transfers_need_the_option_and_an_open_megakernel(path):
    with tw.Megakernel() as mk, pytest.raises(tw.ConfigError, match="io=True"):
        mk.read(path, np.empty(1))
    with tw.Megakernel(io=True) as mk:
        pass
    with pytest.raises(tw.Error, match="closed"):
        mk.write(path, np.empty(1))
