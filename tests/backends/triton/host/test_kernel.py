"""Launches, in the interpreter or on a GPU."""

import linecache
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tests.backends.triton.host import samples
from tunewright.backends.arrays import empty
from tunewright.backends.gpu.script import Script
from tunewright.backends.triton import host

X = np.arange(1200, dtype=np.float32)
TWO = np.float64(2)


@pytest.fixture
def memory():
    return host.memory_for("cuda")


def put(memory, values):
    array = empty(memory, values.dtype, values.shape)
    memory.write(array.buffer, 0, values.view(np.uint8))
    return array


def mapped(kernel, x, factor=TWO):
    out = put(x.memory, np.zeros(x.shape, x.dtype))
    kernel.launch([x, out, factor], 1)
    return np.asarray(out)


def test_one_kernel_takes_every_layout_in_turn(memory):
    kernel, whole = host.load(samples.scale(), memory), put(memory, X)
    for first, step, count in [
        (0, 1, 1024),
        (1, 1, 1024),
        (1199, -1, 1024),
        (5, 0, 1024),
        (3, 2, 7),
    ]:
        view = replace(whole, shape=(count,), strides=(4 * step,), offset=4 * first)
        assert np.array_equal(mapped(kernel, view), 2 * X[first + step * np.arange(count)])


def test_an_offset_past_2_to_the_31_reaches_the_right_element(memory):
    huge = empty(memory, np.dtype(np.uint8), (2**31 + 64,))
    for offset, value in [(0, 7), (2**31 + 9, 9)]:
        memory.write(huge.buffer, offset, np.array([value], np.uint8))
    kernel = host.load(samples.scale(dtype="uint8", result="value"), memory)
    assert mapped(kernel, replace(huge, shape=(2,), strides=(2**31 + 9,))).tolist() == [7, 9]
    assert mapped(kernel, replace(huge, shape=(1,), offset=2**31 + 9)).tolist() == [9]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint16, np.uint64, np.float16, ml_dtypes.bfloat16])
def test_pointers_have_their_element_type(memory, dtype):
    values = np.arange(9).astype(dtype)
    kernel = host.load(samples.scale(dtype=values.dtype.name, result="value"), memory)
    assert mapped(kernel, put(memory, values)).tobytes() == values.tobytes()


def test_scalars_keep_their_exact_type(memory):
    scalars = samples.EXTREME_SCALARS
    outs = [put(memory, np.zeros(1, scalar.dtype)) for scalar in scalars]
    host.load(samples.store_scalars(scalars), memory).launch([*outs, *scalars], 1)
    assert [np.asarray(out)[0] for out in outs] == scalars


def test_a_scalar_that_only_passes_through_needs_no_new_run_of_the_script(memory, monkeypatch):
    kernel, x = host.load(samples.scale(), memory), put(memory, X)
    mapped(kernel, x)
    monkeypatch.delattr(Script, "dispatches")
    for factor in np.float64([0.1, 0.0, -0.0, 1.0]):
        assert mapped(kernel, x, factor).tobytes() == (X * np.float32(factor)).tobytes()


def test_a_scalar_that_the_host_computes_with_is_told_apart_by_its_bits(memory):
    negate = ["compute", 5, "float32", "negative", [2]]
    kernel, x = host.load(samples.scale(negate, samples.dispatch(0, 1)), memory), put(memory, X)
    for factor in np.float64([3, 0.0, -0.0]):
        assert mapped(kernel, x, factor).tobytes() == (X * np.float32(-factor)).tobytes()


def test_one_array_twice_does_not_fix_which_arrays_later_calls_use(memory):
    kernel, x = host.load(samples.scale(), memory), put(memory, X)
    kernel.launch([x, x, TWO], 1)
    assert np.array_equal(mapped(kernel, x), 4 * X)
    assert np.array_equal(np.asarray(x), 2 * X)


def test_each_run_gets_its_workspaces(memory):
    kernel = host.load(samples.scale_twice(), memory)
    for values in (X, -X):
        assert np.array_equal(mapped(kernel, put(memory, values)), 4 * values)


def test_a_persistent_grid_covers_more_tiles_than_it_has_groups(memory):
    values = np.arange((2 * memory.processors + 1) * samples.TILE + 3, dtype=np.float32)
    kernel = host.load(samples.scale(per_processor=1), memory)
    assert np.array_equal(mapped(kernel, put(memory, values)), 2 * values)


def test_the_first_function_that_admits_the_arguments_runs(memory):
    kernel = host.load(samples.scale_short_negate_long(10), memory)
    assert np.array_equal(mapped(kernel, put(memory, X[:10])), 2 * X[:10])
    assert np.array_equal(mapped(kernel, put(memory, X[:11])), -X[:11])


def test_what_comes_before_a_failed_check_runs_once_on_every_call(memory):
    fail = ["fail", "bounds", ["too late"], []]
    kernel, x = host.load(samples.scale(samples.dispatch(0, 1), fail), memory), put(memory, X)
    for factor in (2, 4):
        with pytest.raises(tw.BoundsError, match="too late"):
            kernel.launch([x, x, TWO], 1)
        assert np.array_equal(np.asarray(x), factor * X)


def test_a_script_too_long_to_keep_still_runs_whole(memory, monkeypatch):
    monkeypatch.setattr("tunewright.backends.triton.host.kernel.MOST_DISPATCHES", 1)
    kernel = host.load(samples.scale_twice(), memory)
    assert np.array_equal(mapped(kernel, put(memory, X)), 4 * X)


def test_a_loaded_kernel_outlives_the_line_cache(memory):
    kernel = host.load(samples.scale(), memory)
    linecache.clearcache()
    assert np.array_equal(mapped(kernel, put(memory, X)), 2 * X)
