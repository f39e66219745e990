import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tunewright.backends.interpreter.evaluate import interpret
from tunewright.ir.nodes import Loop, spans_of, walk
from tunewright.ir.passes.tile_sizes import set_tile_sizes
from tunewright.language import intrinsics as tw
from tunewright.support.errors import CompileError

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def matmul(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = np.maximum(acc, 0)


@pytest.mark.parametrize("size", [1, 4, 64])
def test_matmul(run, size):
    a, b, out = floats(9, 7), floats(7, 10), floats(9, 10)
    run(matmul, a, b, out, size=size)
    assert_allclose(out, np.maximum(a @ b, 0), atol=1e-5)


def test_matmul_is_a_parallel_loop_around_one_carry(translation):
    result = translation(matmul, floats(9, 70), floats(70, 10), floats(9, 10))
    loops = [each for each in walk(result.definition.body) if isinstance(each, Loop)]
    assert [(loop.kind, len(loop.carries)) for loop in loops] == [("parallel", 0), ("tiles", 1)]
    assert [span.hint for span in spans_of(result.definition)] == [16, 16, 128]
    assert result.written == {"out"}


def test_attention_with_online_softmax(run):
    def attention(q, k, v, out):
        for h, i in tw.tiles(q.shape[:2], size=(1, None)):
            top = tw.full((i,), -np.inf, np.float32)
            total = tw.zeros(i, np.float32)
            acc = tw.zeros((i, v.shape[2]), np.float32)
            for j in tw.tiles(k.shape[1]):
                scores = q[h.begin, i, :] @ k[h.begin, j, :].T / 8
                new = np.maximum(top, scores.max(axis=1))
                weights, scale = np.exp(scores - new[:, None]), np.exp(top - new)
                total = total * scale + weights.sum(axis=1)
                acc = acc * scale[:, None] + weights @ v[h.begin][j]
                top = new
            out[h.begin, i] = acc / total[:, None]

    q, k, v, out = floats(2, 9, 5), floats(2, 11, 5), floats(2, 11, 6), floats(2, 9, 6)
    run(attention, q, k, v, out)
    weights = np.exp(q @ k.transpose(0, 2, 1) / 8)
    assert_allclose(out, weights / weights.sum(-1, keepdims=True) @ v, atol=1e-5)


ROW_FORMULAS = [
    lambda x: np.exp(x - x.max(axis=-1, keepdims=True)),
    lambda x: (x - x.mean(1)[:, None]) / x.std(axis=1, ddof=1, keepdims=True),
    lambda x: x.cumsum(1) + np.argmax(x, axis=1)[:, None],
    lambda x: np.where(x > 0, x**2, np.clip(x, -0.5, None) ** 3),
    lambda x: x * np.arange(x.shape[1]) + np.ones_like(x),
    lambda x: (x[:, :, None] * x[:, None, :]).sum(1),
    lambda x: (x[:, :, None] - x[:, None, :]).transpose(0, 2, 1).max(2),
    lambda x: x[:, ::-1] - x[:, 1, None] * x[..., -1:],
    lambda x: x.cumsum(1)[:, ::-1] + x.cumsum(1)[:, 2][:, None],
    lambda x: x[:, 1:-1].sum(1, keepdims=True) + x,
    lambda x: np.round(x * 100).astype(np.int8) // 3 % 5 + (x > 0).sum(1)[:, None],
    lambda x: np.divmod(x, 0.3)[1] + np.frexp(x)[1] + np.logical_and(x, x > 1),
    lambda x: x + (x > 1).any(1, keepdims=True) + np.count_nonzero(x > 0, axis=1, keepdims=True),
    lambda x: (x[:, None, :] @ (x[:, :, None] * x[:, None, :]))[:, 0],
    lambda x: x.astype(np.float16).astype(np.float32) * 2,
]


@pytest.mark.parametrize("formula", ROW_FORMULAS)
def test_numpy_on_rows(run, formula):
    def rows(x, out, f):
        for i in tw.tiles(len(x)):
            out[i, :] = f(x[i, :])

    x, out = floats(9, 6), np.zeros((9, 6))
    run(rows, x, out, formula)
    assert_allclose(out, formula(x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("left", ["?", "i1", "u1", "i4", "u8", "f4", "f8"])
@pytest.mark.parametrize("right", [True, 2, 2.5, np.int16(2), np.float32(2)])
def test_promotion_is_numpys(run, capsys, left, right):
    def dtypes(x, y):
        print((x[:] * y).dtype, (x[0] / y).dtype, np.where(x[:], x[:], y).dtype, x.sum().dtype)

    x = np.ones(5, left)
    run(dtypes, x, right)
    expected = [x * right, x[0] / right, np.where(x, x, right), x.sum()]
    assert capsys.readouterr().out.split() == [str(each.dtype) for each in expected]


def test_stencil_with_offsets_and_bounds(run):
    def jacobi(a, out):
        for i, j in tw.tiles((1, 1), (a.shape[0] - 1, a.shape[1] - 1)):
            out[i][j] = a[i - 1, j] + a[1 + i, j] + a[i][j - 1] + a[i, j + 1] + a[-1, -2]

    a, out = floats(9, 8), np.zeros((9, 8), np.float32)
    run(jacobi, a, out)
    expected = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[-1, -2]
    assert_array_equal(out, np.pad(expected, 1))


def test_gather_scatter_and_repeated_axes(run):
    def shuffle(a, order, rows, picked, blocks):
        for i in tw.tiles(order.shape[0]):
            rows[order[i], :] = a[i]
            picked[i] = a[i, order[i]] + a[order[i], order[i]] + a[i.begin : i.end, 0]
            blocks[i, i] = a[i, i].T + (i[:, None] - i[None, :])

    a, order = floats(6, 6), RNG.permutation(6).astype(np.int32)
    rows, picked, blocks = np.zeros_like(a), floats(6), np.zeros((6, 6))
    run(shuffle, a, order, rows, picked, blocks)
    assert_array_equal(rows[order], a)
    assert_array_equal(picked, a[np.arange(6), order] + a[order, order] + a[:, 0])
    expected = a.T + np.subtract.outer(np.arange(6), np.arange(6))
    assert_array_equal(blocks[4:, 4:], expected[4:, 4:])


def test_strided_indices_make_an_outer_product(run):
    def pool(a, out):
        for i, j in tw.tiles(out.shape):
            out[i, j] = a[2 * i, 2 * j + 1]

    a, out = floats(10, 12), floats(5, 6)
    run(pool, a, out)
    assert_array_equal(out, a[::2, 1::2])


def test_rows_of_run_time_length(run, translation):
    def spmv(starts, columns, values, x, out):
        for row in tw.grid(out.size):
            part = slice(starts[row], starts[row + 1])
            out[row] = values[part] @ x[columns[part]]

    starts, columns = np.array([0, 2, 2, 5, 6]), np.array([0, 3, 1, 2, 4, 0])
    values, x, out = floats(6), floats(5), floats(4)
    run(spmv, starts, columns, values, x, out)
    products = np.split(values * x[columns], starts[1:-1])
    assert_allclose(out, [part.sum() for part in products], rtol=1e-5)
    (loop,) = translation(spmv, starts, columns, values, x, out).definition.body
    assert (loop.kind, loop.spans[0].size) == ("parallel", 1)


def test_code_outside_loops_and_loops_in_sequence(run):
    def smooth(a, b, steps):
        a -= a.mean()
        for _ in range(steps):
            for i in tw.tiles(1, a.size):
                b[i] = a[i - 1] + a[i]
            for i in tw.tiles(1, a.size):
                a[i] = b[i] / 2

    a = floats(9)
    expected = a - a.mean()
    for _ in range(3):
        expected[1:] = (expected[:-1] + expected[1:]) / 2
    run(smooth, a, np.zeros_like(a), 3)
    assert_allclose(a, expected, atol=1e-6)


def test_arrays_can_be_swapped_in_a_loop_of_constant_length(run):
    def count(a, b):
        for _ in range(3):
            for i in tw.tiles(a.size):
                b[i] = a[i] + 1
            a, b = b, a

    a, b = np.zeros(5), np.zeros(5)
    run(count, a, b)
    assert (a.tolist(), b.tolist()) == ([2] * 5, [3] * 5)


def test_scan_across_tiles_with_a_break(run):
    def totals(x, out):
        for row in tw.grid(1):
            so_far = 0
            for k in tw.tiles(x.size):
                running = x[k].cumsum() + so_far
                out[k] = running + row
                so_far = running[-1]
                if so_far > 20:
                    break

    x, out = np.arange(14), np.zeros(14, int)
    run(totals, x, out)
    assert out.tolist() == [*x.cumsum()[:8], *[0] * 6]


def test_parts_of_a_tile_can_be_assigned(run):
    def fill(x, out):
        for i in tw.tiles(x.size):
            t = tw.zeros((i, 3), x.dtype)
            t[:, 0] = x[i]
            t[:, -1] += 2
            out[i] = t

    x, out = floats(5), floats(5, 3)
    run(fill, x, out)
    assert_array_equal(out, np.stack([x, x * 0, x * 0 + 2], 1))


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_stored_narrow_and_summed_wide(run, half):
    def total(x, out):
        acc = tw.zeros(1, x.dtype)
        for _ in range(3000):
            acc += x[0]
        out[:] = acc

    out = np.zeros(1, half)
    run(total, np.ones(1, half), out)
    assert out[0] == half(3000)


def test_matching_lengths_are_checked_again_before_any_write(translation):
    def scale(x, w, out):
        out[0, 0] = 1
        for i in tw.tiles(len(x)):
            out[i, :] = x[i, :] * w

    definition = translation(scale, floats(5, 6), floats(6), floats(5, 6)).definition
    out = np.zeros((5, 6), np.float32)
    with pytest.raises(CompileError, match="lengths are 6 and 7"):
        interpret(set_tile_sizes(definition, [4]), [floats(5, 6), floats(7), out])
    assert not out.any()


def test_atomics(run):
    def tally(x, counts, extremes, slots):
        for i in tw.tiles(x.size):
            tw.atomic_add(counts, x[i], 1)
            tw.atomic_add(extremes, 2, np.ones_like(x[i]))
            tw.atomic_min(extremes, 0, x[i])
            tw.atomic_max(extremes, (1,), x[i])
        for n in tw.grid(2):
            slots[n + 2] = tw.atomic_cas(slots, n, 5, 6) + 10 * tw.atomic_exchange(slots, n, 0)

    x, counts = RNG.integers(1, 5, 30), np.zeros(5, np.int32)
    extremes, slots = np.array([9, 0, 0]), np.array([5, 7, 0, 0])
    run(tally, x, counts, extremes, slots)
    assert_array_equal(counts, np.bincount(x))
    assert (extremes.tolist(), slots.tolist()) == ([1, 4, 30], [0, 0, 65, 77])
