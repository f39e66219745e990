"""Shapes of code that have a form of their own: the intended instructions, and NumPy's results."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tunewright as tw
from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.lowering import cpu_passes
from tunewright.backends.cpu.schedule import make_schedule
from tunewright.backends.cpu.schedule.records import nests_in
from tunewright.backends.cpu.targets import TARGETS, runnable_targets
from tunewright.ir.pipeline import run_passes

rng = np.random.default_rng(0)
ONE_LANE_STORE = r"v(extractps|pextr[bwd])\s+\$\d+, %xmm\d+, -?\d*\("


def assembly(function, target, *arguments):
    kernels = tw.jit(function, strict=True).plan(*arguments, target=f"cpu:{target}").kernels
    return "".join(toolchain.assembly(k.compile().source, TARGETS[target]) for k in kernels)


def numbers(dtype, *shape):
    return rng.integers(0, 9, shape).astype(dtype)


@pytest.fixture(params=[target.name for target in runnable_targets()[:2]])
def same_as_numpy(request):
    def check(function, *arguments):
        got = tw.jit(function, strict=True)(*arguments)
        np.testing.assert_array_equal(got, function(*arguments), strict=True)

    with tw.settings(cpu_target=request.param, blas=False):
        yield check


@pytest.mark.parametrize(
    ("target", "dtype", "width", "instruction"),
    [
        ("avx512", "f4", 2, r"vperm\w+.*zmm"),
        ("avx512", "u1", 3, r"vpshufb"),
        ("avx2", "f4", 3, r"vmulps.*ymm"),
    ],
)
def test_a_short_last_axis_is_stored_by_shuffles(target, dtype, width, instruction):
    text = assembly(lambda x, w: x[:, None] * w, target, *(np.ones(n, dtype) for n in (999, width)))
    assert re.search(instruction, text)
    assert not re.search(ONE_LANE_STORE, text)


@pytest.mark.parametrize(("dtype", "width"), [("f8", 2), ("f4", 3), ("u1", 3), ("i2", 4)])
def test_interleaved_elements_keep_their_places(same_as_numpy, dtype, width):
    x = numbers(dtype, 1003, width)
    same_as_numpy(lambda x, w: x * w + x[:, :1], x, numbers(dtype, width))


def test_a_strided_store_leaves_the_gaps_alone():
    @tw.kernel
    def spread(x, out):
        for i in tw.tiles(x.shape[0]):
            out[3 * i + 1] = x[i] + x[i]

    x, out = numbers("f4", 1003), np.full(3100, -1, "f4")
    expected = out.copy()
    expected[1:3010:3] = 2 * x
    spread(x, out)
    np.testing.assert_array_equal(out, expected)


def test_true_elements_are_counted_as_bits(same_as_numpy):
    flags = numbers("u1", 37, 1003) > 4
    assert "popcnt" in assembly(lambda m: m.sum(), "avx2", flags)
    same_as_numpy(lambda m: np.concatenate([m.sum(0), m.sum(1, dtype="u1"), m.sum()[None]]), flags)


def test_a_table_is_read_a_lane_at_a_time(same_as_numpy):
    table, indices = numbers("f4", 256), rng.integers(0, 256, 1003).astype("u1")
    text = assembly(lambda t, i: t[i], "avx512", table, indices)
    assert re.search(r"vinsertps\s+\$\d+, \(%\w+,%\w+\)", text)
    same_as_numpy(lambda t, i: t[i], table, indices)


def test_scans_along_rows_are_numpys_to_the_bit(same_as_numpy):
    x = rng.standard_normal((37, 203))
    x[3, 17] = np.nan
    same_as_numpy(lambda x: np.cumsum(x, axis=1) + np.maximum.accumulate(x, axis=1), x)
    same_as_numpy(lambda x: np.cumsum(x, axis=1), numbers("i4", 37, 203))


def test_exact_scans_run_in_vectors():
    text = assembly(lambda x: np.cumsum(x, axis=1), "avx512", numbers("i8", 37, 203))
    assert re.search(r"valignq.*zmm", text)


@pytest.mark.parametrize("columns", [20, 50, 200])
def test_products_of_odd_widths(same_as_numpy, columns):
    a, b = numbers("f4", 700, 45), numbers("f4", 700, columns)
    same_as_numpy(lambda a, b: (a.T @ b).sum(1) + (b @ b[0])[:45], a, b)


def test_a_large_transposed_operand(same_as_numpy):
    same_as_numpy(lambda x, y: x.T + y, numbers("f8", 1003, 517), numbers("f8", 517, 1003))


def test_exp_scales_with_one_instruction_where_there_is_one():
    assert "vscalefps" in assembly(lambda x: np.exp(x), "avx512", np.ones(999, "f4"))


def accumulate_product(y, w, x):
    y += w @ x
    return y


@pytest.mark.parametrize("rows", [301, 770, 1023])
def test_spread_rows_are_each_computed_once(rows):
    w, x = numbers(bfloat16, rows, 1000), numbers("f4", 1000)
    function = tw.jit(accumulate_product, strict=True)
    (kernel,) = function.plan(np.ones(rows, "f4"), w, x).kernels
    assert "prefetch" not in kernel.selected.name
    np.testing.assert_array_equal(function(np.ones(rows, "f4"), w, x), 1 + w.astype("f4") @ x)


@pytest.mark.parametrize(
    ("function", "shape", "is_spread"),
    [
        (np.matmul, (30_000, 200), True),
        (np.matmul, (30, 200), False),
        (np.matmul, (60, 100_000), False),
        (lambda w, x: w.T @ np.tanh(w @ x), (30_000, 200), False),
    ],
)
def test_only_short_far_rows_that_are_read_once_are_spread(function, shape, is_spread):
    w, x = np.zeros(shape, "f4"), np.zeros(shape[1], "f4")
    kernel = tw.jit(function).plan(w, x, target="cpu:avx2").kernels[0]
    target = TARGETS["avx2"]
    written = kernel._choices.kernel.definition
    definition = run_passes(written, cpu_passes(written, kernel.selected.geometry.tile, Knobs()))
    nests = nests_in(make_schedule(definition, target, Knobs()).steps)
    assert any(level.spread for nest in nests for level in nest.levels) == is_spread
