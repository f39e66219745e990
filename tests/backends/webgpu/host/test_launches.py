"""Kernels and functions at the adapter's limits, through the public API."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tunewright as tw
from tunewright.backends.webgpu import adapter, host


def twice(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i] * 2


def weighted_sum(*terms):
    return sum(term * np.float32(weight) for weight, term in enumerate(terms))


def centred_columns(x):
    y = x - x.mean(axis=0)
    return y / np.abs(y).max()


def test_more_than_65535_workgroups_along_one_axis():
    @tw.kernel(device="webgpu")
    def count(out):
        for i in tw.tiles(out.shape[0], size=1):
            out[i] = out[i] + 1

    out = np.arange(70_001, dtype=np.int32)
    count(out)
    assert_array_equal(out, np.arange(70_001) + 1)


@pytest.mark.parametrize(("portable", "count"), [(True, 12), (False, 40)])
def test_one_fused_expression_over_more_arrays_than_bindings(portable, count):
    terms = list(np.random.default_rng(0).integers(0, 100, (count, 301)).astype(np.float32))
    terms = [term.copy() for term in terms]
    fused = tw.jit(weighted_sum, device="webgpu", strict=True)
    with adapter.restricted(adapter.portable() if portable else adapter.present()):
        assert len(fused.plan(*terms).kernels) == 1
        assert_array_equal(fused(*terms), weighted_sum(*terms))


def test_an_array_larger_than_any_binding():
    @tw.kernel(device="webgpu")
    def take(x, positions, out):
        for i in tw.tiles(positions.shape[0]):
            out[i] = x[positions[i]]

    x = np.zeros((128 << 18) + 1000, np.float32)
    positions = np.array([0, (128 << 18) - 1, 128 << 18, x.size - 1], np.int32)
    x[positions], out = [1, 2, 3, 4], np.zeros(4, np.float32)
    take(x, positions, out)
    assert out.tolist() == [1, 2, 3, 4]


def test_arrays_larger_than_any_buffer():
    x = np.random.default_rng(0).random((130, 300), np.float32)
    with adapter.restricted(replace(adapter.present(), binding_size=1 << 15, buffer_size=1 << 16)):
        result = tw.jit(centred_columns, device="webgpu", strict=True)(x)
    assert_allclose(result, centred_columns(x), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_a_dtype_that_the_adapter_lacks_is_named(dtype):
    x, out = np.ones(4, dtype), np.zeros(4, dtype)
    with adapter.restricted(adapter.portable()), pytest.raises(tw.DeviceError, match=dtype):
        tw.kernel(twice, device="webgpu")(x, out)
    assert not out.any()


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_narrow_results_reach_a_strided_output_alone(dtype):
    x, whole = np.arange(50).astype(dtype), np.full(160, 7, dtype)
    expected = whole.copy()
    tw.kernel(twice, device="webgpu")(x, whole[151:1:-3])
    expected[151:1:-3] = x * 2
    assert_array_equal(whole, expected)


def test_a_scatter_of_bytes_keeps_one_of_the_values():
    @tw.kernel(device="webgpu")
    def scatter(values, positions, out):
        for i in tw.tiles(values.shape[0]):
            out[positions[i]] = values[i]

    values, out = (1 << np.arange(4096) % 8).astype(np.uint8), np.zeros(3, np.uint8)
    scatter(values, np.ones(4096, np.int32), out)
    assert [int(each).bit_count() for each in out] == [0, 1, 0]


def test_a_plan_of_several_kernels_is_one_submission_and_a_warm_one_allocates_nothing():
    x = tw.to_device(np.random.default_rng(0).random((300, 200), np.float32), "webgpu")
    function, memory = tw.jit(centred_columns, strict=True), host.memory()
    assert len(function.plan(x).kernels) > 1
    function(x)
    submissions, addresses = memory.queue.submissions, memory.pool.next_address
    function(x)
    assert (memory.queue.submissions, memory.pool.next_address) == (submissions + 1, addresses)


@pytest.mark.parametrize("timestamps", [True, False])
def test_timing_runs_the_work_once_with_either_clock(timestamps):
    present = adapter.present()
    with adapter.restricted(replace(present, timestamps=timestamps and present.timestamps)):
        x = tw.to_device(np.ones(1000, np.float32), "webgpu")
        assert host.memory().time(lambda: tw.kernel(twice)(x, x)) > 0
    assert_array_equal(np.asarray(x), 2)


def test_threads_share_the_device():
    kernel = tw.kernel(twice, device="webgpu")

    def call(number):
        x, out = np.full(1000, number, np.int32), np.zeros(1000, np.int32)
        kernel(x, out)
        return set(out.tolist())

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(40))) == [{2 * number} for number in range(40)]


def test_an_array_too_large_for_the_device_is_out_of_memory():
    outer = tw.jit(lambda x: x[:, None] * x, device="webgpu", strict=True)
    with pytest.raises(tw.DeviceError, match="out of memory"):
        outer(np.ones(1 << 22, np.float32))
    assert outer(np.ones(2, np.float32)).tolist() == [[1, 1], [1, 1]]
