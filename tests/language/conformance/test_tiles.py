"""Tile loops, and every way to index with a tile."""

import numpy as np
import pytest

import tunewright as tw


@pytest.mark.parametrize("shape", [(1,), (0,), (67,), (13, 35), (3, 9, 17), (2, 9, 3, 11)], ids=str)
@pytest.mark.parametrize("loop", ["tiles", "grid"])
def test_dimensions(define, results, numbers, shape, loop):
    index = ", ".join("ijkl"[: len(shape)])
    extents = "x.shape" if shape[1:] else "len(x)"
    function = define(f"def generated(x):\n for {index} in tw.{loop}({extents}): x[{index}] += 1")
    x = numbers(*shape)
    for (got,) in results(function, x):
        np.testing.assert_array_equal(got, x + 1)


@pytest.mark.parametrize(("begin", "end"), [(3, 30), (5, 5), (9, 2)])
def test_begin_and_end(gives, begin, end):
    def coordinates(begin, end, out):
        for i, j in tw.tiles((1, begin), (10, end)):
            out[i, j] = 100 * i[:, None] + j[None, :]

    expected = np.full((11, 33), 77)
    expected[1:10, begin:end] = 100 * np.arange(1, 10)[:, None] + np.arange(begin, end)
    gives(expected, coordinates, begin, end)


@pytest.mark.parametrize("size", [1, 5, 16, 64])
def test_fixed_size(gives, numbers, size):
    def below_the_tiles_highest(x, out):
        for i in tw.tiles(len(x), size=size):
            out[i] = x[i] - x[i].max()

    x = numbers(37, high=0)  # Padding with zeros would show.
    parts = np.split(x, range(size, 37, size))
    gives(np.concatenate([part - part.max() for part in parts]), below_the_tiles_highest, x)


def test_stencil(gives, numbers):
    def laplace(x, out):
        for i, j in tw.tiles((1, 1), (x.shape[0] - 1, x.shape[1] - 1)):
            around = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]
            out[i - 1, j - 1] = around - 4 * x[i, j]

    x = numbers(21, 37)
    around = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    gives(around - 4 * x[1:-1, 1:-1], laplace, x, every=True)


def test_strided_reversed_and_constant_indices(gives, numbers):
    def pick(x, out):
        for i in tw.tiles(len(out)):
            out[i] = x[2 * i, 0] * x[len(x) - 1 - i, -1] + x[-2, 1]

    x = numbers(69, 3)
    gives(x[::2, 0] * x[::-1, -1][:35] + x[-2, 1], pick, x)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_gather_and_scatter(gives, numbers, dtype):
    def move_rows(x, sources, targets, out):
        for i, j in tw.tiles(out.shape):
            out[targets[i], j] = x[sources[i], j]

    def move(x, sources, targets, out):
        for i in tw.tiles(len(out)):
            out[targets[i]] = x[sources[i]]

    sources = numbers(29, dtype=dtype, low=0, high=13)
    targets = np.random.default_rng(0).permutation(29).astype(dtype)
    for function, x in ((move_rows, numbers(13, 19)), (move, numbers(13))):
        gives(x[sources][np.argsort(targets)], function, x, sources, targets)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_scans(gives, numbers, dtype):
    def along_rows(x, out):
        for i in tw.tiles(len(x)):
            out[i, :] = np.cumsum(x[i, :], axis=1)

    def down_columns(x, out):
        for j in tw.tiles(x.shape[1]):
            out[:, j] = x[:, j].cumsum(axis=0)

    def carried(x, out):
        for row in tw.grid(len(x)):
            before = x[row, 0] * 0
            for j in tw.tiles(x.shape[1]):
                out[row, j] = before + np.cumsum(x[row, j])
                before += x[row, j].sum()

    x = numbers(13, 37, dtype=dtype)
    for function, axis in ((along_rows, 1), (down_columns, 0), (carried, 1)):
        gives(x.cumsum(axis), function, x)


def test_transpose(gives, numbers):
    def transpose(x, out):
        for i, j in tw.tiles(x.shape):
            out[j, i] = x[i, j].T

    x = numbers(19, 35)
    gives(x.T.copy(), transpose, x, every=True)


def test_tile_against_its_own_transpose(gives, numbers):
    def antisymmetric(x, out):
        for n in tw.grid(len(x)):
            block = x[n, :, :]
            out[n, :, :] = block - 2 * block.T + block @ block

    def outer_differences(x, out):
        for n in tw.tiles(len(x)):
            rows = x[n, :]
            out[n, :, :] = rows[:, :, None] - rows[:, None, :]

    x = numbers(3, 11, 11)
    gives(x - 2 * x.mT + x @ x, antisymmetric, x)
    gives(x[0][:, :, None] - x[0][:, None, :], outer_differences, x[0])


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_carried_values_swap(gives, numbers, steps):
    def rotate(x, steps, out):
        for i in tw.tiles(len(out)):
            a, b, c = x[0, i], x[1, i], x[2, i]
            for _ in range(steps):
                a, b, c = b, c, a + b
            out[i] = a + 100 * b - c

    a, b, c = x = numbers(3, 37)
    for _ in range(steps):
        a, b, c = b, c, a + b
    gives(a + 100 * b - c, rotate, x, steps)


def test_carried_tile_is_transposed(gives, numbers):
    def turn(x, steps, out):
        block = x[:, :]
        for _ in range(steps):
            block = 2 * block.T + 1
        out[:, :] = block

    x = numbers(13, 13)
    gives(8 * x.T + 7, turn, x, 3)


def test_reduction_over_nested_tiles(gives, numbers):
    def spread(x, out):
        for i in tw.tiles(len(x)):
            low, high = tw.full((i,), np.inf, np.float32), tw.full((i,), -np.inf, np.float32)
            for j in tw.tiles(x.shape[1]):
                low = np.minimum(low, (-x[i, j]).min(axis=1))
                high = np.maximum(high, x[i, j].max(axis=1))
            out[i] = 1000 * low + high

    x = numbers(13, 43, low=-99, high=0)
    gives(1000 * (-x).min(1) + x.max(1), spread, x, every=True)


@pytest.mark.parametrize(("begin", "end"), [(0, 29), (3, 20), (7, 7), (9, 4)])
def test_products_over_part_of_an_axis(gives, numbers, begin, end):
    def gram(a, begin, end, out):
        for i, j in tw.tiles(out.shape):
            acc = tw.full((i, j), 1, np.float32)
            for k in tw.tiles(begin, end):
                acc += a[i, k] @ a[j, k].T
            out[i, j] = acc

    a = numbers(19, 29)
    gives(1 + a[:, begin:end] @ a[:, begin:end].T, gram, a, begin, end)


def test_accumulator_that_is_read_in_its_loop(gives, numbers):
    def running(a, b, out):
        for i, j in tw.tiles(out.shape):
            acc, total = tw.zeros((i, j), np.float32), tw.zeros((i, j), np.float32)
            for k in tw.tiles(a.shape[1], size=8):
                acc += a[i, k] @ b[k, j]
                total += acc
            out[i, j] = total

    a, b = numbers(13, 20), numbers(20, 19)
    gives(sum(a[:, :end] @ b[:end] for end in (8, 16, 20)), running, a, b)


def test_top_level_loops_run_in_turn(gives, numbers):
    def stages(x, out):
        for i in tw.tiles(len(x)):
            x[i] *= 2
        for i in tw.grid(len(x)):
            out[i] = x[len(x) - 1 - i]
        for i in tw.tiles(len(x)):
            out[i] += x[i]

    x = numbers(1031)
    gives(2 * (x + x[::-1]), stages, x, every=True)


def test_parallel_loops_inside_a_loop_over_time(gives, numbers):
    def diffuse(x, steps, out):
        for _ in range(steps):
            for i in tw.tiles(1, len(x) - 1):
                out[i] = x[i - 1] - x[i + 1]
            for i in tw.tiles(1, len(x) - 1):
                x[i] = out[i]
        out[0], out[-1] = x[0], x[-1]

    x = numbers(67)
    expected = x.copy()
    for _ in range(5):
        expected[1:-1] = expected[:-2] - expected[2:]
    gives(expected, diffuse, x, 5)


def test_tile_code_outside_loops(gives, numbers):
    def centre(x, out):
        highest = x[:, :].max()
        sums = x[:, :].sum(axis=0)
        for i in tw.tiles(len(x)):
            out[i, :] = x[i, :] - highest + sums
        out[0, :] = sums

    x = numbers(19, 21)
    expected = x - x.max() + x.sum(0)
    expected[0] = x.sum(0)
    gives(expected, centre, x)


def test_loads_see_memory_as_it_was(results, numbers):
    def shuffle(x, y):
        for i in tw.tiles(len(x)):
            x[i, 1:] = x[i, :-1] + x[i, 1:]
            before = x[i, :]
            x[i, :] = y[i, :]
            y[i, :] = before - x[i, 0][:, None]
            x[i, :] = x[i, :] - x[i, 3][:, None]

    x, y = numbers(11, 37), numbers(11, 37)
    summed = np.hstack([x[:, :1], x[:, :-1] + x[:, 1:]])
    for got in results(shuffle, x, y, every=True):
        np.testing.assert_array_equal(got, [y - y[:, 3:4], summed - y[:, :1]])


def test_transpose_in_place(results, numbers):
    def symmetric(x):
        x[:, :] += x[:, :].T

    x = numbers(19, 19)
    for (got,) in results(symmetric, x):
        np.testing.assert_array_equal(got, x + x.T)


def test_rows_that_read_the_row_before(results, numbers):
    def accumulate(x):
        for j in tw.tiles(x.shape[1]):
            for i in range(1, len(x)):
                x[i, j] += x[i - 1, j]

    x = numbers(9, 37)
    for (got,) in results(accumulate, x):
        np.testing.assert_array_equal(got, x.cumsum(0))


def test_branch_and_while_on_a_whole_tile(gives, numbers):
    def shrink(x, out):
        for row in tw.grid(len(x)):
            values = x[row, :]
            if values.sum() < 0:
                values = -values
            while values.max() > 2:
                values = values / 2
            out[row, :] = values

    x = numbers(9, 19)
    signed = np.where(x.sum(1, keepdims=True) < 0, -x, x)
    gives(signed / 2 ** np.ceil(np.log2(signed.max(1, keepdims=True) / 2)), shrink, x)


def test_every_choice_and_constant(gives, numbers):
    def powers(x, degree: tw.Const, out):
        by_operator = tw.choice(True, False)
        for i in tw.tiles(len(x), size=tw.choice(4, 24)):
            total = x[i] * 0
            for power in range(degree + 1):
                total += x[i] ** power if by_operator else np.power(x[i], power)
            out[i] = total

    x = numbers(37, dtype=np.int32)
    gives(1 + x + x**2 + x**3, powers, x, 3, every=True)


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda x: x[::-1, ::-1], lambda x: x.repeat(2, 1)[:, ::2]]
)
def test_layouts(device, numbers, view):
    @tw.kernel(device=device)
    def add(x, out):
        for i, j in tw.tiles(x.shape):
            out[i, j] += x[i, j]
        for i, j in tw.grid(x.shape):
            if x[i, j] > 0:
                out[i, j] *= 2

    x, out = view(numbers(13, 35)), view(numbers(13, 35))
    expected = (out + x) * np.where(x > 0, 2, 1)
    add(x, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_sums_of_products(gives, numbers, dtype):
    def sums(x, y, out):
        for i in tw.tiles(len(x)):
            rows = x[i, :]
            out[0, i] = (rows * 3).sum(axis=1)
            out[1, i] = (rows * rows).sum(axis=1)
            out[2, i] = (rows * y[:]).sum(axis=1)
            out[3, i] = (x[i, 0][:, None] * y[:]).sum(axis=1)
            out[4, i] = (tw.full((i, 5), 2, x.dtype) * x[i, 1][:, None]).sum(axis=1)
            out[5, i] = (rows[:, :, None] * rows[:, None, :]).sum(axis=(1, 2))

    x, y = numbers(13, 21, dtype=dtype), numbers(21, dtype=dtype)
    rows = [3 * x.sum(1), (x * x).sum(1), x @ y, x[:, 0] * y.sum(), 10 * x[:, 1], x.sum(1) ** 2]
    gives(rows, sums, x, y)


def test_parts_of_a_tile_in_hand(gives, numbers):
    def parts(x, out):
        for i in tw.tiles(len(x)):
            sums = np.cumsum(x[i, :], axis=1)
            sums[:, 2] = sums[:, -1]
            out[i, :] = (sums[:, 1:] - sums[:, :-1])[:, ::-1]

    x = numbers(13, 21)
    sums = x.cumsum(1)
    sums[:, 2] = sums[:, -1]
    gives(np.diff(sums)[:, ::-1].copy(), parts, x)


def test_gather_at_an_index_that_was_reduced(gives, numbers):
    def at_the_peak(x, y, out):
        for i in tw.tiles(len(x)):
            out[i] = y[i, x[i, :].argmax(axis=1)]

    x, y = numbers(19, 21), numbers(19, 21)
    gives(y[np.arange(19), x.argmax(1)], at_the_peak, x, y)


def test_scalar_store_between_two_loads_of_a_tile(results, numbers):
    def eliminate(x):
        for k in range(len(x) - 1):
            pivot = x[k, :]
            x[k, k] = 1
            for i in tw.tiles(k + 1, len(x)):
                x[i, :] = (x[i, :] - x[i, k][:, None] * pivot + x[k, :]) % 7

    x = numbers(11, 19, dtype=np.int32)
    expected = x.copy()
    for k in range(10):
        pivot, below = expected[k].copy(), expected[k + 1 :]
        expected[k, k] = 1
        below[:] = (below - below[:, k, None] * pivot + expected[k]) % 7
    for (got,) in results(eliminate, x):
        np.testing.assert_array_equal(got, expected)


def test_a_tuned_tile_against_itself(results, numbers):
    def columns_sum_to_one(x, out):
        for i in tw.tiles(len(x)):
            weights = np.exp(x[i][:, None] - x[i][None, :])
            out[i] = (weights / weights.sum(axis=0)[None, :]).sum(axis=0) + x[i]

    x = numbers(37, high=1)
    for _, got in results(columns_sum_to_one, x, np.zeros_like(x)):
        np.testing.assert_allclose(got, x + 1, atol=2e-6)
