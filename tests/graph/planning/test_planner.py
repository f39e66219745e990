"""What goes through memory, and how often."""

import math
import subprocess
import sys

import numpy as np
import pytest

import tunewright as tw
from tunewright.graph.planning.planner import plan_steps
from tunewright.graph.tracing import trace
from tunewright.graph.tracing.structure import flatten
from tunewright.runtime import encode
from tunewright.runtime.devices import backend_for

SHAPE = (400, 400)
SIZE = math.prod(SHAPE)


def grid(shape=SHAPE):
    return np.random.default_rng(0).random(shape)


def planned(function, *arguments):
    return plan_steps(trace(function, *flatten(arguments, {})), "f", backend_for("cpu"))


def elements_written(plan):
    stores = (step.arguments[n] for step in plan.steps for n in step.kernel.stores)
    return sum(math.prod(view.shape) for view in stores)


def peak_bytes(plan):
    """The most that the allocations in use at any one step come to."""
    sizes = dict(enumerate((each.size for each in plan.allocations), 1))
    uses = {slot: [] for slot in sizes}
    for number, step in enumerate(plan.steps):
        for slot in {*step.read, *step.written} & sizes.keys():
            uses[slot].append(number)
    starts = (own[0] for own in uses.values())
    return max(sum(sizes[s] for s, own in uses.items() if own[0] <= n <= own[-1]) for n in starts)


def assert_as_numpy(function, *arguments, device="interpreter", calls=1):
    compiled = tw.jit(function, strict=True, device=device, strategy="heuristic-baseline")
    for _ in range(calls):
        given, wanted = ([np.copy(each) for each in arguments] for _ in range(2))
        got, want = compiled(*given), function(*wanted)
        for pair in zip([*given, got], [*wanted, want], strict=True):
            if pair[1] is not None:
                np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12, strict=True)


def add_to(x, y):
    x += y


def set_inside(x, y):
    x[1:-1] = np.exp(y[2:])


def scale_inside(x, y):
    x[1:-1, ::2] *= y[2:, ::2]


def step_both(x, y):
    y *= 0.9
    x -= y


def set_from_other_half(x, y):
    x[:200] = x[200:] * y[:200]


@pytest.mark.parametrize(
    "function", [add_to, set_inside, scale_inside, step_both, set_from_other_half]
)
def test_a_write_to_an_argument_is_one_kernel_in_place(function):
    plan = planned(function, grid(), grid())
    assert (len(plan.steps), plan.allocations) == (1, ())
    assert_as_numpy(function, grid(), grid() + 1, device="cpu")


def test_the_old_value_is_read_first():
    def function(x):
        total, row = x.sum(axis=0), x[3].copy()
        x[2:5] = 0
        return total + row + x[2]

    assert elements_written(planned(function, grid())) < SIZE / 10
    assert_as_numpy(function, grid())


def test_a_write_that_reads_other_positions_goes_round():
    def function(a):
        a += a.T

    assert_as_numpy(function, grid(), device="cpu")


def fill_by_slices(x):
    out = np.zeros_like(x)
    out[::2] = x[1::2]
    out[1::2, :7] = 1
    out[1::2, 7:] = x[::2, 7:] * 2
    return out


def fill_by_rows(x):
    out = np.empty_like(x)
    out[0] = x[0]
    for row in range(1, len(x)):
        out[row] = out[row - 1] * 0.5 + x[row] * row
    return out


def copy_with_new_inside(x):
    out = x.copy()
    out[1:-1, 1:-1] = x[2:, 2:] + x[:-2, :-2]
    return out


def collect(x):
    return np.stack([np.sin(row) for row in x])


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def padded_laplacian(u):
    padded = np.pad(u, 1)
    return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * u


def accumulated_laplacian(u):
    total = -4 * u
    total[1:] += u[:-1]
    total[:-1] += u[1:]
    total[:, 1:] += u[:, :-1]
    total[:, :-1] += u[:, 1:]
    return total


@pytest.mark.parametrize(
    "function",
    [
        *(fill_by_slices, fill_by_rows, copy_with_new_inside, collect),
        *(laplacian, padded_laplacian, accumulated_laplacian),
    ],
)
def test_each_element_of_the_result_is_written_once(function):
    plan = planned(function, grid())
    assert (elements_written(plan), len(plan.allocations)) == (SIZE, 1)
    assert len({step.kernel for step in plan.steps}) <= 6
    assert_as_numpy(function, grid())


def test_interleaved_pieces_share_a_kernel():
    plan = planned(lambda x, y: np.stack([np.cos(x), np.sin(y)], axis=-1), grid(), grid())
    assert (len(plan.steps), len(plan.allocations)) == (1, 1)


def test_a_wide_stencil_pads_in_memory():
    def function(x):
        padded = np.pad(x, 3)
        return sum(padded[i : i + 400, j : j + 400] for i in range(7) for j in range(7))

    assert len({step.kernel for step in planned(function, grid()).steps}) <= 5
    assert_as_numpy(function, grid())


def relax(u):
    u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def react(u):
    left, right = u[:, :200], u[:, 200:]
    return np.concatenate([left + 0.1 * right, right - 0.1 * np.roll(left, 1, 0)], axis=1)


def repeated(turn, count):
    def function(u):
        for _ in range(count):
            u = turn(u)
        return u

    return function


@pytest.mark.parametrize(
    "turn",
    [
        relax,
        react,
        copy_with_new_inside,
        lambda u: u + 0.1 * laplacian(u),
        lambda u: u + 0.1 * padded_laplacian(u),
        lambda u: 2.5 * u * (1 - u),
    ],
)
def test_a_long_loop_needs_few_kernels_and_buffers(turn):
    plan = planned(repeated(turn, 400), grid())
    assert len({step.kernel for step in plan.steps}) <= 8
    assert elements_written(plan) <= 401 * SIZE
    assert peak_bytes(plan) <= 4 * 8 * SIZE
    assert_as_numpy(repeated(turn, 5), grid())


def test_the_last_turns_of_a_loop_use_the_kernels_of_the_others():
    def function(u, v):
        for _ in range(6):
            both = u * v
            u, v = np.roll(u, 1, 0) * 0.5 - both, np.roll(v, 1, 0) * 0.25 + both
        return v

    plan = planned(function, grid(), grid())
    # An interior and a border for both fields, and the same for the last turn's one field.
    assert len({step.kernel for step in plan.steps}) == 4
    assert_as_numpy(function, grid(), grid().T.copy())


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "constant"])
@pytest.mark.parametrize("step", [1, 2, -1])
def test_a_separable_filter_over_a_padded_array_is_one_pass(mode, step):
    def function(x):
        padded = np.pad(x, 1, mode=mode)
        rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
        return rows[::step, 2:] - rows[::step, :-2]

    assert elements_written(planned(function, grid())) == SIZE // abs(step)
    assert_as_numpy(function, grid())


@pytest.mark.parametrize("make", [np.copy, np.array, np.zeros_like, np.ones_like])
@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("is_written", [False, True])
def test_an_array_made_like_another_keeps_its_order(make, axes, is_written):
    def function(x):
        made = make(x)
        if is_written:
            made[1:] += x[:-1]
        return made

    x = grid((3, 4, 5)).transpose(axes)
    got, want = tw.jit(function, strict=True, device="interpreter")(x), function(x)
    np.testing.assert_array_equal(got, want)
    assert got.strides == want.strides


def test_a_complex_product_in_place_needs_no_temporary():
    def function(z, w):
        z *= w

    z = grid() + 1j * grid().T
    assert not planned(function, z, z + 1).allocations


@pytest.mark.parametrize("device", ["interpreter", "cpu"])
@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("z *= w", ()),
        ("z *= w", (101, 101)),
        ("z *= z; w *= z.T", (7, 7)),
        ("z *= z[::-1]", (101, 101)),
        ("z *= z[0, 0]", (101, 101)),
        ("z[...], w[...] = w * 1j, z * 1j", (101, 101)),
        ("z[...] = z.conj()", (7, 7)),
        ("total = (z * w).sum(0); z /= w; return total", (101, 101)),
    ],
)
def test_complex_arguments_change_as_in_numpy(statement, shape, device):
    names = {}
    exec(f"def function(z, w): {statement}", names)
    z = np.asarray(grid(shape) + 1j * np.cos(grid(shape)))
    assert_as_numpy(names["function"], z, np.asarray(z.T + 1), device=device)


def test_a_loop_with_a_number_for_each_turn_runs_natively(monkeypatch):
    def function(x, rate):
        for turn in range(2100):
            x[turn % 4] += rate * turn

    monkeypatch.setattr(encode, "_interpret", None)
    compiled = tw.jit(function, strict=True, strategy="heuristic-baseline")
    given, wanted = grid((4, 50)), grid((4, 50))
    for rate in (0.5, 0.25, 2.0):
        compiled(given, rate)
        function(wanted, rate)
    np.testing.assert_allclose(given, wanted, rtol=1e-12)


@pytest.mark.parametrize(
    "statement",
    [
        "x[...] = y[at]",
        "x[1:] += y[at[1:]]",
        "x[at] = y",
        "x[:, None][np.arange(len(x)), at // len(x)] = y",
    ],
)
def test_a_bad_index_leaves_the_argument_unchanged(statement):
    scope = {"np": np}
    exec(f"def function(x, y, at):\n    {statement}", scope)
    x, at = np.zeros(100_000), np.arange(100_000)
    at[-1] += 1
    with pytest.raises(IndexError):
        tw.jit(scope["function"], strict=True)(x, x + 1, at)
    assert not x.any()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 - 1,
        lambda x: x * 2 - x[0],
        lambda x: np.concatenate([x, x + 1]),
        lambda x: np.roll(x, 1, 0) + x,
        accumulated_laplacian,
    ],
)
def test_results_keep_numpys_order_in_memory(function):
    x = grid().T
    assert tw.jit(function, strict=True, device="interpreter")(x).strides == function(x).strides


def test_work_around_a_step_in_numpy_is_fused():
    def function(x):
        x[1:] = np.sort(x[1:] * 2 + 1, axis=0)[::-1] - x[1:]

    plan = planned(function, grid())
    assert [step.kernel is None for step in plan.steps] == [False, True, False]
    given, wanted = grid(), grid()
    with pytest.warns(tw.FallbackWarning):
        tw.jit(function, device="interpreter")(given)
    function(wanted)
    np.testing.assert_allclose(given, wanted)


def test_a_plain_formula_loads_nothing_for_indexing_writes_or_complex_numbers():
    script = """
import sys, numpy as np, tunewright as tw
tw.jit(lambda x: np.exp(x) / x.sum(-1, keepdims=True), device="interpreter")(np.ones((2, 3)))
print(*sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = {name.removeprefix("tunewright.graph.") for name in run.stdout.split()}
    assert "planning.planner" in loaded
    assert not loaded & {
        "planning.wide",
        "tracing.indexing",
        "tracing.regions",
        "tracing.host_call",
    }
