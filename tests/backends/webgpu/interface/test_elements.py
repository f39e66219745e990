from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tunewright import DeviceError
from tunewright.backends.webgpu import adapter
from tunewright.ir.dtypes import DTYPES

EVERY_DTYPE = [*DTYPES, np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
NUMBERS = [dtype for dtype in DTYPES if dtype.kind != "b"]


def sample(dtype, count, seed=0):
    numbers = np.random.default_rng(seed).integers(-100, 100, count)
    return numbers > 0 if dtype.kind == "b" else numbers.astype(dtype)


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_a_store_reaches_its_view_and_nothing_else(shader, upload, dtype):
    source, target = sample(dtype, 1100), sample(dtype, 1100, seed=1)
    read, written = np.s_[1027:3:-2], np.s_[37:549]
    x, _ = upload(source, lambda whole: whole[read])
    out, whole = upload(target, lambda whole: whole[written])
    probe = shader([x, out], {1: None})
    probe.run(probe.store(1, probe.load(0, "i"), "i"), groups=8, threads=64)
    target[written] = source[read]
    assert np.asarray(whole).tobytes() == target.tobytes()


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_a_scalar_arrives_with_its_bits(shader, upload, dtype):
    bits = b"\x01" if dtype.kind == "b" else bytes.fromhex("81c293a4b5c6d7c0")
    scalar = np.frombuffer(bits, dtype)[0]
    out, _ = upload(np.zeros(1, dtype))
    probe = shader([out, scalar], {0: None})
    probe.run(probe.store(0, probe.interface.scalar(probe.parameters[1]), "0"))
    assert np.asarray(out).tobytes() == scalar.tobytes()


def test_of_narrow_stores_to_one_element_one_stays(shader, upload):
    out, _ = upload(np.zeros(3, np.uint8))
    probe = shader([out], {0: None}, scattered=True)
    probe.run(probe.store(0, "1u << (thread % 8u)", "1"), groups=16, threads=64)
    left, stored, right = np.asarray(out).tolist()
    assert (left, stored.bit_count(), right) == (0, 1, 0)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_one_buffer_is_read_and_written_through_interleaved_views(shader, upload, dtype):
    data = sample(np.dtype(dtype), 512)
    even, whole = upload(data, lambda whole: whole[::2])
    probe = shader([even, replace(even, offset=data.itemsize)], {1: None})
    probe.run(probe.store(1, probe.load(0, "i"), "i"), groups=4, threads=64)
    assert_array_equal(np.asarray(whole), data[::2].repeat(2))


def test_an_empty_array_can_be_bound(shader, upload):
    nothing, out = upload(np.zeros(0, np.float32))[0], upload(np.zeros(1, np.float32))[0]
    probe = shader([nothing, out], {1: None})
    probe.run(f"var x = 7.0; if i > 0 {{ x = {probe.load(0, 'i')}; }} {probe.store(1, 'x', '0')}")
    assert np.asarray(out) == [7]


def update(shader, upload, kind, cells, values, expected=None):
    """Invocation `i` updates cell `1 + i % 3`. Gives the cells, and what each invocation found."""
    arrays = [upload(each)[0] for each in (cells, values, np.zeros_like(values))]
    probe = shader(arrays, {0: kind, 2: None})
    wanted = None if expected is None else probe.scalars.literal(expected)
    found = probe.interface.atomic(kind, *probe.at(0, "1 + i % 3"), probe.load(1, "i"), wanted)
    probe.run(f"let found = {found}; {probe.store(2, 'found', 'i')}", len(values) // 24, 24)
    return np.asarray(arrays[0]), np.asarray(arrays[2])


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_each_atomic_add_finds_another_count(shader, upload, dtype):
    cells, found = update(shader, upload, "add", np.zeros(5, dtype), np.ones(360, dtype))
    assert cells.tolist() == [0, 120, 120, 120, 0]
    assert sorted(found.tolist()) == sorted([*range(120)] * 3)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("kind", ["minimum", "maximum"])
def test_atomic_extremes(shader, upload, kind, dtype):
    before, values = sample(dtype, 5, seed=2), sample(dtype, 96)
    cells, _ = update(shader, upload, kind, before, values)
    getattr(np, kind).at(before, 1 + np.arange(96) % 3, values)
    assert cells.tolist() == before.tolist()


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_atomic_exchange_loses_no_value(shader, upload, dtype):
    values = np.arange(1, 97).astype(dtype)
    cells, found = update(shader, upload, "exchange", np.zeros(5, dtype), values)
    assert sorted(cells.tolist() + found.tolist()) == [0] * 5 + values.tolist()


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_one_compare_and_swap_wins(shader, upload, dtype):
    before, values = np.array([0, 0, 0, 100, 0], dtype), np.arange(1, 97).astype(dtype)
    cells, found = update(shader, upload, "cas", before, values, before[0])
    winners = values[found == 0].tolist()
    assert sorted(cells.tolist()) == [0, 0, *winners, 100]
    assert len(winners) == 2


def test_an_atomic_maximum_keeps_a_nan(shader, upload):
    values = np.arange(24, dtype=np.float32)
    values[3] = np.nan
    cells, _ = update(shader, upload, "maximum", np.zeros(5, np.float32), values)
    assert_array_equal(cells, [0, np.nan, 22, 23, 0])


def test_float_atomics_need_no_feature(shader, upload):
    with adapter.restricted(adapter.portable()):
        cells, _ = update(shader, upload, "add", np.zeros(5, "f4"), np.full(360, 0.5, "f4"))
    assert cells.tolist() == [0, 60, 60, 60, 0]


def test_wide_atomics_that_the_adapter_lacks_are_named(shader, upload):
    lacking = adapter.restricted(replace(adapter.present(), int64_atomics=False))
    with lacking, pytest.raises(DeviceError, match="no atomics on float64"):
        update(shader, upload, "add", np.zeros(5), np.ones(24))
