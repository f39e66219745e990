"""Kernels that look right and could go wrong in silence. Each is right or is refused."""

import mmap
import os
import signal

import numpy as np
import pytest

import tunewright as tw


@pytest.fixture(params=["cpu", "interpreter"])
def kernel(request):
    return tw.kernel(device=request.param)


def test_a_captured_array_that_changes_in_place_is_translated_again(kernel):
    table = np.arange(12.0).reshape(3, 4)

    @kernel
    def column(out):
        for i in tw.grid(table.shape[0]):
            out[i] = table[i, 1]

    for name, value in ("shape", (3, 4)), ("shape", (6, 2)), ("dtype", np.int64):
        setattr(table, name, value)
        for _ in range(3):
            column(out := np.zeros(6))
            np.testing.assert_array_equal(out[: len(table)], table[:, 1])


def shifted(a, out):
    for i in tw.grid(1, a.shape[0]):
        out[i, 0] = a[i - 1][0]


def transposed(a, out):
    for i, j in tw.tiles(a.shape):
        out[j, i] = a[i, j].T


@pytest.mark.parametrize("function", [shifted, transposed])
def test_one_array_twice_at_other_indices_is_refused(kernel, function):
    run, a = kernel(function), np.arange(400.0).reshape(20, 20)
    for _ in range(3):
        run(a, a.copy())
    with pytest.raises(tw.CompileError, match="`out` and `a` are the same array"):
        run(a, a)
    np.testing.assert_array_equal(a.ravel(), np.arange(400))


def test_one_array_twice_at_the_same_indices_works(kernel):
    @kernel
    def rectify(a, out):
        for i in tw.grid(a.shape[0] - 1):
            if a[i + 1, 0] < 0:
                out[i + 1, 0] = -a[i + 1, 0]
        for i in tw.tiles(a.shape[0]):
            out[i, :] = a[i, :] * 2

    a = np.full((20, 1), -1.0)
    rectify(a, a)
    assert a.ravel().tolist() == [-2] + [2] * 19


@pytest.mark.parametrize("width", [3, 300])
def test_positions_and_extents_are_not_cut_to_a_narrow_integer(kernel, width):
    @kernel
    def mix(a, out):
        for i in tw.grid(a.shape[0]):
            x, last, narrow = a[i, 0], 0, 0
            for j in range(a.shape[1]):
                last = j
                narrow += a[i, j]
            out[i, 0] = i * 256 + x
            out[i, 1] = x % a.shape[1] + x * a.shape[1]
            out[i, 2] = int(x) * x
            out[i, 3] = x * last
            out[i, 4] = x * (min(i, 2) if x else 0)
            out[i, 5] = narrow

    out = np.zeros((4, 6), int)
    mix(np.full((4, width), 200, np.uint8), out)
    shared = [200 % width + 200 * width, 40000, 200 * (width - 1)]
    expected = [[i * 256 + 200, *shared, 200 * min(i, 2), 200 * width % 256] for i in range(4)]
    assert out.tolist() == expected


def test_positions_are_not_cut_but_stay_weak_against_floats(kernel):
    @kernel
    def scale(x, out):
        for i in tw.grid(x.size):
            out[i] = x[i] * i / x.size

    x, out = np.full(50, 0.1, np.float32), np.zeros(50)
    scale(x, out)
    np.testing.assert_array_equal(out, out.astype(np.float32))
    np.testing.assert_allclose(out, np.arange(50) / 500, rtol=1e-6)


def total_of_points(x, out):
    for i in tw.grid(x.shape[0]):
        out[0] += x[i, 0]


def totals_of_rows(x, out):
    for i, j in tw.tiles(x.shape):
        out[i] = out[i] + x[i, j].sum(axis=1)


def totals_of_columns(x, out):
    for i in tw.grid(x.shape[0]):
        for j in range(x.shape[1]):
            out[j] += x[i, j]


@pytest.mark.parametrize("function", [total_of_points, totals_of_rows, totals_of_columns])
def test_an_update_that_iterations_share_is_refused(function):
    with pytest.raises(tw.CompileError, match=r"(?s)same element of `out`.*tw\.atomic_add"):
        tw.kernel(function)(np.ones((50, 50)), np.zeros(50))


def test_an_update_that_one_iteration_makes_is_allowed(kernel):
    @kernel
    def count(out):
        for _ in tw.grid(1):
            out[0] += 1
        for i in tw.grid(out.size):
            if i == 3:
                out[0] += 1
        for i in tw.grid(1, out.size):
            for j in range(i, i + 1):
                out[j] += 1

    count(out := np.zeros(40))
    assert out.tolist() == [2] + [1] * 39


def rebinds(a, out):
    for i in tw.tiles(a.shape[0]):
        out = a[i] * 2  # noqa: F841


def sets_an_item(a, out):
    for i in tw.grid(a.shape[0]):
        row = a[i, :]
        for j in range(a.shape[1]):
            row[j] = 5


def adds_in_place(a, out):
    for i in tw.grid(a.shape[0]):
        row = out[i, 1:]
        row += 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (rebinds, "writes nothing"),
        (sets_an_item, "slice of `a`"),
        (adds_in_place, "slice of `out`"),
    ],
)
def test_a_write_that_would_vanish_is_refused(function, message):
    with pytest.raises(tw.CompileError, match=message):
        tw.kernel(function)(np.ones((50, 50)), np.zeros((50, 50)))


def test_a_write_to_a_copy_of_a_slice_is_allowed(kernel):
    @kernel
    def patch(a, out):
        for i in tw.grid(a.shape[0]):
            row = a[i, :].copy()
            row[0] = 5
            out[i, :] = row

    patch(a := np.ones((2, 3)), out := np.zeros((2, 3)))
    assert (a.tolist(), out.tolist()) == ([[1, 1, 1]] * 2, [[5, 1, 1]] * 2)


@pytest.mark.parametrize("steps", [10, 2001])
def test_a_long_swap_compiles_a_few_steps(kernel, steps):
    @kernel
    def advance(a, b, last):
        for t in range(steps):
            for i in tw.tiles(a.size):
                b[i] = a[i] + t
            a, b = b, a
        last[0], last[1] = a[0], t

    advance(np.zeros(20), np.zeros(20), last := np.zeros(2))
    assert last.tolist() == [sum(range(steps)), steps - 1]


def swaps_at_run_time(a, b):
    for _ in range(a.size):
        for i in tw.grid(a.size):
            b[i] = a[i] + 1
        a, b = b, a


def swaps_by_index(a, b):
    for t in range(1000):
        for i in tw.grid(a.size):
            (a, b)[t % 2][i] = t


@pytest.mark.parametrize("function", [swaps_at_run_time, swaps_by_index])
def test_a_swap_that_cannot_be_compiled_says_what_works(function):
    with pytest.raises(tw.CompileError, match=r"two steps in each iteration.*into Python"):
        tw.kernel(function)(np.zeros(50), np.zeros(50))


def test_numpy_random_points_to_tw_random():
    def noise(out):
        out[0] = np.random.rand()

    with pytest.raises(tw.CompileError, match=r"tw\.random"):
        tw.kernel(noise)(np.zeros(1))


def test_numpy_norm_shape_and_empty_maximum(kernel, capsys):
    @kernel
    def measure(x, ends, out):
        print(x.shape)
        for i in tw.grid(out.size):
            out[i] = np.linalg.norm(x[: ends[i]]) + x[: ends[i]].max()

    measure(x := np.arange(100.0), np.array([5, 100]), out := np.zeros(2))
    np.testing.assert_allclose(out, [np.linalg.norm(x[:5]) + 4, np.linalg.norm(x) + 99])
    assert capsys.readouterr().out == "(100,)\n"
    with pytest.raises(ValueError, match="empty tile has no maximum"):
        measure(x, np.array([5, 0]), out)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
@pytest.mark.parametrize("space", [tw.grid, tw.tiles])
@pytest.mark.parametrize("offset", [-1, 1])
def test_validate_reports_a_read_of_what_another_iteration_writes(device, space, offset):
    @tw.kernel(mode="validate", device=device)
    def spread(x, offset):
        for i in space(1, x.size - 1):
            x[i] += x[i + offset]

    spread(x := np.ones(40), 0)
    assert x.tolist() == [1, *[2] * 38, 1]
    with pytest.raises(tw.Error, match=r"a read and a write race for x\[\d+\]"):
        spread(x, offset)
    with pytest.raises(tw.BoundsError, match="array x"):
        spread(x, offset * 10**9)


# Faults that are common in other kernel compilers

SCALE = 2


def test_a_rebound_global_or_closure_value_is_used(kernel, monkeypatch):
    @kernel
    def fill(out):
        out[0] = SCALE + shift

    shift, out = 1, np.zeros(1)
    for scale, shift in (2, 1), (10, 1), (10, 5):
        monkeypatch.setitem(globals(), "SCALE", scale)
        for _ in range(3):
            fill(out)
            assert out[0] == scale + shift


@pytest.mark.parametrize("size", [2, 700])
def test_adding_its_transpose_to_a_matrix_is_right_from_a_copy_and_refused_in_place(size):
    @tw.kernel
    def add(a, b):
        for i, j in tw.tiles(a.shape):
            a[i, j] += b[i, j]

    a = np.arange(1, size * size + 1).reshape(size, size)
    expected = a + a.T
    for _ in range(3):
        add(result := a.copy(), a.T)
        np.testing.assert_array_equal(result, expected)
    with pytest.raises(tw.CompileError, match="overlap"):
        add(result, result.T)
    np.testing.assert_array_equal(result, expected)


def test_writes_reach_an_output_of_any_layout_and_a_read_only_one_raises(kernel):
    @kernel
    def increment(x, out):
        for i, j in tw.tiles(x.shape):
            out[i, j] = x[i, j] + 1

    x = np.arange(12.0).reshape(3, 4)
    for out in (np.zeros((3, 4), order="F"), np.zeros((3, 4))[::-1, ::-1], np.zeros((3, 4))):
        for _ in range(3):
            out[:] = 0
            increment(x, out)
            np.testing.assert_array_equal(out, x + 1)
    out.flags.writeable = False
    with pytest.raises((ValueError, tw.CompileError), match="read-only"):
        increment(x * 2, out)
    np.testing.assert_array_equal(out, x + 1)


@pytest.mark.parametrize("step", [1, -1])
def test_an_offset_past_two_to_the_31(step):
    @tw.kernel
    def move(x, rows):
        for i in tw.grid(rows.size):
            x[rows[i], 1] = x[rows[i], 0] + x[i, 2]

    sparse = np.frombuffer(mmap.mmap(-1, 40 << 26), np.uint8)  # Untouched pages cost nothing.
    x = sparse.reshape(40, -1)[::step, :3]
    x[:, 0], x[:, 2] = np.arange(40), np.arange(40) * 3
    move(x, np.arange(40, dtype=np.int32)[::-1].copy())
    np.testing.assert_array_equal(x[:, 1], x[:, 0] + x[::-1, 2])


def test_division_rounds_down_and_never_traps_and_narrow_integers_wrap(kernel):
    @kernel
    def corners(a, b, x, small, out):
        out[0], out[1] = -7 // 2, -5.0 % 3.0
        out[2], out[3] = x[0] % x[1], (small[0] + small[0]).astype(np.int16)
        out[4], out[5] = a[1] // b[1], a[2] % b[2]
        for i in tw.tiles(a.size):
            out[6 + i] = a[i] // b[i]
            out[9 + i] = a[i] % b[i]

    least, out = np.iinfo("i4").min, np.ones(12)
    a, b = np.int32([-7, least, 5]), np.int32([2, -1, 0])
    corners(a, b, np.array([-5.0, 3.0]), np.uint8([128]), out)
    assert out.tolist() == [-4, 1, 1, 0, least, 0, -4, least, 0, 1, 0, 0]


def test_the_float32_mean_of_three_billion_halves():
    @tw.kernel
    def mean(x, out):
        out[0] = x[:].mean()

    mean(np.broadcast_to(np.float32(0.5), 3_000_000_000), out := np.zeros(1, np.float32))
    assert out[0] == 0.5


@pytest.mark.parametrize("length", [5, 67])
def test_argmax_finds_the_first_nan(kernel, length):
    @kernel
    def places(x, out):
        out[0], out[1] = x[:].argmax(), x[:].argmin()

    x, out = np.arange(length, dtype="f4"), np.zeros(2, int)
    for place in (length - 1, length // 2, 0):
        x[place] = np.nan
        places(x, out)
        assert out.tolist() == [place, place]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_a_parallel_kernel():
    @tw.kernel
    def roots(x, out):
        for i in tw.tiles(x.size):
            out[i] = np.sqrt(x[i])

    def is_right():
        roots(x, out := np.zeros_like(x))
        return (out == 3).all()

    x = np.full(1 << 20, 9.0)
    with tw.settings(threads=2):
        assert roots.compile(x, x.copy()).geometry.threads == 2
        assert all(is_right() for _ in range(3))
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                os._exit(not is_right())
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
