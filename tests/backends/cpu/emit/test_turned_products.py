"""A few rows times a matrix whose terms lie along memory, as in a linear layer."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.cpu.targets import runnable_targets

rng = np.random.default_rng(0)


def linear(x, weights, bias):
    return np.maximum(x @ weights.T + bias, 0)


def arguments(rows, terms, columns, dtype=np.float32):
    shapes = (rows, terms), (columns, terms), columns
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def only_kernel(function, *args, target="cpu:avx512"):
    (kernel,) = tw.jit(function, strict=True).plan(*args, target=target).kernels
    return kernel


@pytest.mark.parametrize("target", ["cpu:avx512", "cpu:avx2"])
def test_few_rows_are_turned_and_the_weights_prefetched(target):
    kernel = only_kernel(linear, *arguments(16, 384, 1536), target=target)
    assert "turned=1" in kernel.selected.name
    assert "llvm.prefetch" in kernel.compile().source


def test_many_rows_and_weights_across_memory_are_not_turned():
    x, weights, bias = arguments(16, 384, 1536)
    for args in (arguments(2000, 384, 1536), (x, np.asfortranarray(weights), bias)):
        assert not any("turned" in each.name for each in only_kernel(linear, *args).candidates)


@pytest.mark.parametrize("target", [target.name for target in runnable_targets()])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 131, 203), "f4"), ((16, 256, 129), "f8"), ((13, 67, 301), "f4")]
)
def test_ragged_edges(target, shape, dtype):
    args = arguments(*shape, dtype)
    with tw.settings(cpu_target=target, tune="off"):
        compiled = tw.jit(linear, strict=True)
        assert "turned=1" in compiled.plan(*args).kernels[0].selected.name
        np.testing.assert_array_equal(compiled(*args), linear(*args))


def test_a_turned_product_is_proved():
    certificate = tw.verify(tw.jit(lambda x, w: x @ w.T + 1), *arguments(16, 384, 1536)[:2])
    assert certificate.ok
    assert any("exactly once" in each.claim for each in certificate.obligations)


def test_weights_across_memory_are_fetched_some_rows_ahead():
    x, weights, bias = arguments(16, 2048, 4096)
    kernel = only_kernel(linear, x, np.asfortranarray(weights), bias)
    assert "prefetch=16" in kernel.selected.name
    assert any("prefetch" not in each.name for each in kernel.candidates)


@pytest.mark.parametrize("rows", [32, 128, 256])
def test_the_other_candidates_keep_their_lanes_along_the_results_rows(rows):
    x, w = np.empty((rows, 768), np.float32), np.empty((3072, 768), np.float32)
    (kernel,) = tw.jit(lambda x, w: x @ w.T + 1).plan(x, w, target="cpu:avx512").kernels
    widths = [each.geometry.tile[1] for each in kernel.candidates if "turned" not in each.name]
    assert widths and all(width % 64 == 0 for width in widths)
