"""Integers are held in 32 bits only where that changes no result."""

import itertools

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.webgpu import adapter
from tunewright.backends.webgpu.ranges import Range, Ranges
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import INT64
from tunewright.ir.ops import POINTWISE


@pytest.mark.parametrize("op", [n for n, op in POINTWISE.items() if "i" in op.kinds])
def test_ranges_hold_every_result(op):
    arity, bounded = POINTWISE[op].arity, [Range(-7, -2), Range(-3, 4), Range(0, 0), Range(0, 5)]
    for given in itertools.product(bounded, repeat=min(arity, 2)):
        build = Builder("ranges")
        operands = [build.scalar("x", INT64) for _ in given]
        numbers = np.meshgrid(*(np.arange(low, high + 1) for low, high in given))
        if op == "where":
            value = build.pointwise(op, build.pointwise("less", *operands), *operands)
            numbers = numbers[0] < numbers[1], *numbers
        else:
            value = build.pointwise(op, *operands)
        if op == "power":
            numbers = numbers[0], np.maximum(numbers[1], 0)
        found = Ranges(build.finish().body, dict(zip(operands, given, strict=True))).of(value)
        with np.errstate(all="ignore"):
            results = POINTWISE[op].meaning(*numbers)
        assert Range(int(results.min()), int(results.max())).within(found), given


def test_checked_gathers_and_loops_need_no_wide_integers():
    def sparse(starts, columns, x, out):
        for row in tw.grid(len(out)):
            for k in range(starts[row], starts[row + 1]):
                if row + 9 < len(x):
                    out[row] += x[columns[k]]

    x, out = np.arange(12, dtype=np.float32), np.zeros(2, np.float32)
    columns = np.int32([3, 11, 5])
    with adapter.restricted(adapter.portable()):
        kernel = tw.kernel(sparse, device="webgpu")
        kernel(np.int32([0, 2, 3]), columns, x, out)
        assert out.tolist() == [14, 5]
        with pytest.raises(tw.BoundsError, match="index 3 is out of range"):
            kernel(np.int32([0, 2, 4]), columns, x, out)


def test_an_index_whose_low_bits_are_in_range_is_still_caught():
    def spaced(places, x, out):
        for i in tw.tiles(len(out)):
            out[i] = x[places[i].astype(np.int64) * 1024]

    x, out = np.arange(2000, dtype=np.float32), np.zeros(2, np.float32)
    for capabilities in (adapter.portable(), adapter.present()):
        with adapter.restricted(capabilities):
            kernel = tw.kernel(spaced, device="webgpu")
            kernel(np.int32([1, 0]), x, out)
            assert out.tolist() == [1024, 0]
            with pytest.raises(tw.BoundsError):
                kernel(np.int32([1, 2**22]), x, out)


def large(begin, out):
    for i in tw.tiles(begin, begin + len(out)):
        out[i - begin] = (i * 3_000_000_000 // 7) % 1000 + (i > 5)


@pytest.mark.parametrize("begin", [0, 2**31 - 9, -(2**31) - 9])
def test_large_numbers_are_exact(begin):
    out = np.zeros(37, np.int32)
    tw.kernel(large, device="webgpu")(begin, out)
    i = np.arange(begin, begin + 37)
    np.testing.assert_array_equal(out, (i * 3_000_000_000 // 7) % 1000 + (i > 5))


def test_an_adapter_without_wide_integers_refuses_large_numbers():
    def below(limit, out):
        for i in tw.tiles(len(out)):
            out[i] = i < limit

    out = np.zeros(5, np.float32)
    with adapter.restricted(adapter.portable()):
        with pytest.raises(tw.DeviceError, match="int64"):
            tw.kernel(large, device="webgpu")(0, np.zeros(37, np.int32))
        kernel = tw.kernel(below, device="webgpu")
        kernel(3, out)
        assert out.tolist() == [1, 1, 1, 0, 0]
        with pytest.raises(tw.DeviceError, match=r"4,?294,?967,?297"):
            kernel(2**32 + 1, out)


def test_a_bounded_counter_and_a_float_index_need_no_wide_integers():
    def tally(x, limit, counts):
        for i in tw.grid(len(x)):
            value, steps = x[i], 0
            while steps < limit and value < 3:
                value, steps = value * 2, steps + 1
            tw.atomic_add(counts, int(value), steps)

    counts = np.zeros(5, np.int32)
    with adapter.restricted(adapter.portable()):
        kernel = tw.kernel(tally, device="webgpu")
        kernel(np.float32([0, 0.5, 1.5, 4.5]), 7, counts)
        assert counts.tolist() == [7, 0, 0, 1, 3]
        with pytest.raises(tw.BoundsError):
            kernel(np.float32([2**32]), 7, counts)


def test_a_large_float_wraps_on_its_way_through_int64():
    def wrap(x, out):
        for i in tw.tiles(len(x)):
            out[i] = x[i].astype(np.int64).astype(np.int32)

    x, out = np.float32([3e9, -5e9, 7]), np.zeros(3, np.int32)
    tw.kernel(wrap, device="webgpu")(x, out)
    np.testing.assert_array_equal(out, x.astype(np.int64).astype(np.int32))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
def test_widened_numbers_compare_with_constants(dtype):
    def compare(x, out):
        for i in tw.tiles(len(x)):
            wide = x[i].astype(np.int64)
            out[0, i], out[1, i], out[2, i] = wide < 0, wide >= 2, wide == -3
            out[3, i], out[4, i] = wide < 2**31 + 5, wide >= -(2**33)
            out[5, i] = wide.astype(np.uint64) < 2**32 - 2

    x, out = np.array([-3, -1, 0, 1, 2, 100]).astype(dtype), np.zeros((6, 6), bool)
    tw.kernel(compare, device="webgpu")(x, out)
    wide = x.astype(np.int64)
    expected = [wide < 0, wide >= 2, wide == -3, wide < 2**31 + 5, wide >= -(2**33)]
    np.testing.assert_array_equal(out, [*expected, wide.astype(np.uint64) < 2**32 - 2])
