"""Reductions and scans that a workgroup shares."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.webgpu import adapter


def row_sums(x, out):
    for i in tw.tiles(len(x)):
        out[i] = x[i, :].sum(axis=1)


def column_sums(x, out):
    for j in tw.tiles(x.shape[1]):
        out[j] = x[:, j].sum(axis=0)


def test_a_row_is_reduced_in_subgroups_where_there_are_any(each_adapter, pinned, numbers):
    args = x, out = numbers(7, 1000), np.zeros(7, np.float32)
    kernel = pinned(row_sums, args, (4,), 256)
    kernel(*args)
    np.testing.assert_array_equal(out, x.sum(1))
    source = kernel.compile(*args).source
    assert ("subgroupShuffleXor" in source) == adapter.present().subgroups
    assert "workgroupBarrier" in source


def test_many_short_sums_stay_in_their_invocations(pinned, numbers):
    args = x, out = numbers(1000, 3), np.zeros(1000, np.float32)
    kernel = pinned(row_sums, args, (256,))
    kernel(*args)
    np.testing.assert_array_equal(out, x.sum(1))
    source = kernel.compile(*args).source
    assert not any(word in source for word in ("Barrier", "subgroup", "var<workgroup>"))


@pytest.mark.parametrize("tile", [8, 64])
def test_columns_are_summed_with_neighbours_side_by_side(each_adapter, pinned, numbers, tile):
    args = x, out = numbers(301, 75), np.zeros(75, np.float32)
    kernel = pinned(column_sums, args, (tile,))
    kernel(*args)
    np.testing.assert_array_equal(out, x.sum(0))
    assert ("workgroupBarrier" in kernel.compile(*args).source) == (tile < 64)


def test_the_first_nan_or_the_first_of_equals_wins(each_adapter, pinned):
    def peaks(x, out):
        for i in tw.tiles(len(x)):
            out[i] = x[i, :].argmax(axis=1)

    x = np.zeros((4, 700), np.float32)
    x[0, [650, 131, 258]] = 1
    x[1, [3, 699, 515]] = 9, np.nan, np.nan
    x[2] = -np.inf
    args = x, np.zeros(4, np.int32)
    pinned(peaks, args, (1,), 256)(*args)
    assert args[1].tolist() == [131, 515, 0, 0]


def test_a_long_sum_in_one_invocation_keeps_its_digits(pinned):
    args = x, out = np.full((20_000, 64), 0.1, np.float32), np.zeros(64, np.float32)
    pinned(column_sums, args, (64,))(*args)
    exact = x[:, 0].sum(dtype=np.float64)
    assert abs(np.cumsum(x[:, 0])[-1] / exact - 1) > 1e-4, "a plain loop would show"
    np.testing.assert_allclose(out, exact, rtol=1e-6)


@pytest.mark.parametrize("tile", [1, 8, 64])
def test_scans(each_adapter, pinned, numbers, tile):
    def running(x, out):
        for i in tw.tiles(len(x)):
            out[i, :] = np.cumsum(x[i, :], axis=1)

    args = x, out = numbers(67, 301), np.zeros((67, 301), np.float32)
    x[:, 0] = -0.0
    pinned(running, args, (tile,))(*args)
    np.testing.assert_array_equal(out, x.cumsum(1))
    assert np.signbit(out[:, 0]).all()


def test_a_loop_that_the_driver_cuts_short_is_an_error(pinned):
    args = x, out = np.ones((70_000, 64), np.float32), np.zeros(64, np.float32)
    kernel = pinned(column_sums, args, (64,))
    if adapter.present().loop_limit:
        with pytest.raises(tw.DeviceError, match="65,535"):
            kernel(*args)
        kernel = tw.kernel(column_sums, device="webgpu")  # The model keeps within the limit.
    kernel(*args)
    np.testing.assert_array_equal(out, len(x))
