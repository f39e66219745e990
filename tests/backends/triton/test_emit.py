"""Kernels in the forms that only small blocks, or a real GPU's candidates, give them."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Geometry, Options
from tunewright.backends.triton.knobs import Knobs
from tunewright.backends.triton.launch_record import Launch

LONG = 2100
"""More than one warp holds of a row."""


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)


def run(function, *args, tile, mode="checked", **knobs):
    """Gives the source of the first function, having run it with one warp."""
    kernel = tw.kernel(function, device="cuda", mode=mode)
    options = Options(Geometry(tile, 32), Knobs(**{"warps": 1, **knobs}).changed())
    pinned = kernel.using(replace(kernel.candidates(*args)[0], options=options))
    pinned(*args)
    return pinned.compile(*args).source.partition("_general(")[0]


def test_long_rows_are_computed_again_without_scratch():
    def softmax(x, out):
        for i in tw.tiles(x.shape[0]):
            e = np.exp(x[i, :] - x[i, :].max(axis=1, keepdims=True))
            out[i, :] = e / e.sum(axis=1, keepdims=True)

    x, out = numbers(3, LONG) - 20, np.zeros((3, LONG), np.float32)
    source = run(softmax, x, out, tile=(2,))
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert source.count(" in range(") == 3
    assert "scratch" not in source


def test_long_argmax_gives_the_first_winner_or_nan():
    def locate(x, out):
        for i in tw.tiles(x.shape[0]):
            out[i] = x[i, :].argmax(axis=1)

    x, out = numbers(4, LONG), np.zeros(4, np.int64)
    x[0, [700, 2000]], x[1, [900, 2099]], x[2] = 9, np.nan, -np.inf
    run(locate, x, out, tile=(2,))
    np.testing.assert_array_equal(out, x.argmax(1))


def test_long_scan():
    def running(x, out):
        for i in tw.tiles(x.shape[0]):
            out[i, :] = np.cumsum(x[i, :], axis=1)

    x, out = numbers(3, LONG), np.zeros((3, LONG), np.float32)
    run(running, x, out, tile=(2,))
    np.testing.assert_array_equal(out, x.cumsum(1))


def test_long_rows_keep_their_values_when_the_array_is_overwritten():
    def shift_and_swap(x, y):
        for i in tw.tiles(x.shape[0]):
            before = x[i, :]
            x[i, 1:] = x[i, :-1]
            y[i, :] = before

    x, y = numbers(3, LONG), np.zeros((3, LONG), np.float32)
    before = x.copy()
    source = run(shift_and_swap, x, y, tile=(1,))
    np.testing.assert_array_equal(y, before)
    np.testing.assert_array_equal(x[:, 1:], before[:, :-1])
    assert "tl.debug_barrier()" in source


def test_long_rows_are_updated_in_place_without_scratch():
    def centre(x):
        for i in tw.tiles(x.shape[0]):
            x[i, :] = x[i, :] - x[i, :].max(axis=1, keepdims=True)

    x = numbers(2, LONG)
    expected = x - x.max(1, keepdims=True)
    assert "scratch" not in run(centre, x, tile=(1,))
    np.testing.assert_array_equal(x, expected)


def test_long_carries_that_swap():
    def fibonacci(x, steps, out):
        for i in tw.tiles(x.shape[0]):
            a, b = x[i, :], x[i, :] + 1
            for _ in range(steps):
                a, b = b, a + b
            out[i, :] = a

    x, out = numbers(2, LONG), np.zeros((2, LONG), np.float32)
    run(fibonacci, x, 4, out, tile=(1,), unroll=32)
    np.testing.assert_array_equal(out, 2 * x + 3 * (x + 1))


def test_short_reductions_term_by_term():
    def nearest(points, centres, out):
        for i in tw.tiles(points.shape[0]):
            offsets = points[i, None, :] - centres[None, :, :]
            out[i] = (offsets * offsets).sum(axis=2).argmin(axis=1)

    points, centres, out = numbers(30, 3), numbers(20, 3), np.zeros(30, np.int64)
    assert "in range(0, 3, 1)" in run(nearest, points, centres, out, tile=(16,), serial=1)
    np.testing.assert_array_equal(out, ((points[:, None] - centres) ** 2).sum(2).argmin(1))


def product(a, b, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = a[i, :] @ b[:, j]


@pytest.mark.parametrize(
    "knobs", [{"band": 2}, {"persistent": 1, "band": 3}, {"split": 4}], ids=str
)
def test_ragged_product_in_each_kind_of_grid(knobs):
    a, b, out = numbers(70, 300), numbers(300, 40), np.zeros((70, 40), np.float32)
    source = run(product, a, b, out, tile=(16, 32), depth=128, **knobs)
    np.testing.assert_array_equal(out, a @ b)
    assert 'input_precision="ieee"' in source


def test_split_reduction_has_a_second_phase():
    def totals(x, out):
        for i in tw.tiles(1, x.shape[0]):
            out[i] = x[i, :].sum(axis=1) + x[i, :].max(axis=1)

    x, out = numbers(4, LONG) - 9, np.zeros(4, np.float32)
    source = run(totals, x, out, tile=(2,), split=4)
    np.testing.assert_array_equal(out, [0, *(x.sum(1) + x.max(1))[1:]])
    assert "pieces_ptr" in source


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16], ids=["float16", "bfloat16"])
def test_halves_are_multiplied_as_halves(dtype):
    a, b = numbers(20, 50, dtype=dtype), numbers(50, 30, dtype=dtype)
    out = np.zeros((20, 30), np.float32)
    assert "input_precision" not in run(product, a, b, out, tile=(32, 32))
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


def test_computed_padding_stays_out_of_a_batched_product():
    def reciprocals(a, b, out):
        for n in tw.tiles(a.shape[0]):
            out[n, :, :] = (1 / a[n, :, :]) @ (1 / b[n, :, :]).mT

    a, b = 2 ** numbers(3, 17, 20), 2 ** numbers(3, 18, 20)
    out = np.zeros((3, 17, 18), np.float32)
    assert "tl.dot" in run(reciprocals, a, b, out, tile=(2,))
    np.testing.assert_array_equal(out, (1 / a) @ (1 / b).mT)


def test_tiles_that_are_no_power_of_two():
    def tile_sums(x, out):
        for i in tw.tiles(x.shape[0]):
            tw.atomic_add(out, 0, (x[i] + 1).sum())

    x, out = numbers(100), np.zeros(1, np.float32)
    run(tile_sums, x, out, tile=(48,))
    assert out[0] == (x + 1).sum()


def test_bounds_beyond_32_bits_take_the_general_function():
    def count_from(first, out):
        for i in tw.grid(first, first + out.shape[0]):
            out[i - first] = i

    out = np.zeros(40, np.int64)
    run(count_from, 2**40, out, tile=(16,))
    np.testing.assert_array_equal(out, 2**40 + np.arange(40))


def test_names_that_the_module_needs_are_free_for_users():
    def clash(tl, triton, range_, libdevice, tw_maximum):
        for float in tw.tiles(tl.shape[0]):
            tw_maximum[float] = np.maximum(
                np.exp(tl[float] * 0) + triton[float], range_ + libdevice
            )

    x, out = numbers(20), np.zeros(20, np.float32)
    run(clash, x, x + 1, 1.0, 0.0, out, tile=(16,))
    np.testing.assert_array_equal(out, np.maximum(x + 2, 1))


def test_the_last_function_of_a_phase_admits_every_call():
    arguments = numbers(40, 40), numbers(40, 40), numbers(40, 40)
    compiled = tw.kernel(product).compile(*arguments, target="cuda:sm_90")
    ((first, last),) = Launch.from_source(compiled.payload).phases
    assert first.limits
    assert not first.admits([2**31] * 9, (1, 1))
    assert last.admits([2**62] * 9, (2**40, 2**20))
