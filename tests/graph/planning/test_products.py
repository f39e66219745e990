"""Products that take less work or less memory than they are written with."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Planning
from tunewright.graph.planning.rewriting import symmetry
from tunewright.runtime.devices import backend_for


def whole_numbers(*shape):
    """Their products are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(float)


def is_mirrored(function, *arrays):
    return any("less_equal" in kernel.summary for kernel in function.plan(*arrays).kernels)


@pytest.fixture(params=["cpu", "interpreter"])
def device(request, monkeypatch):
    """One that mirrors even small products."""
    monkeypatch.setattr(symmetry, "_FEWEST_TERMS", 8)
    sizes = Planning(triangle_tile=(6, 16))
    monkeypatch.setattr(type(backend_for(request.param)), "planning", sizes)
    return request.param


def centred(x):
    x = x - x.max(0)
    return x.T @ x / 4


def batched(x):
    x = x.reshape(2, 20, 37)
    return x.transpose(0, 2, 1) @ x


@pytest.mark.parametrize(
    ("function", "symmetric"),
    [
        (lambda x: x.T @ x, True),
        (lambda x: x[::-1, 1:] @ x[::-1, 1:].T + np.arange(40), True),
        (lambda x: (x.T @ x).sum(1), True),
        (centred, True),
        (batched, True),
        (lambda x: x[:, 1:].T @ x[:, :-1], False),
        (lambda x: x[::-1].T @ x, False),
        (lambda x: x[:37] @ x[:37], False),
        (lambda x: x.T @ (x + 1), False),
    ],
)
def test_only_a_symmetric_product_is_mirrored(function, symmetric, device, fenced):
    x, compiled = fenced(whole_numbers(40, 37)), tw.jit(function, strict=True, device=device)
    assert is_mirrored(compiled, x) == symmetric
    np.testing.assert_array_equal(compiled(x), function(x), strict=True)
    assert compiled(x).flags.c_contiguous


@pytest.mark.parametrize("strategy", ["unfused-baseline", "heuristic-baseline"])
def test_a_wide_gram_matrix_is_exactly_symmetric(strategy):
    x = np.random.default_rng(0).standard_normal((515, 403))
    with tw.settings(threads=2, tune="off"):
        gram = tw.jit(lambda x: x.T @ x, strict=True, strategy=strategy)
        assert is_mirrored(gram, x)
        result = gram(x)
    np.testing.assert_array_equal(result, result.T)
    np.testing.assert_allclose(result, x.T @ x, rtol=0, atol=1e-11)


def descent(turns, changes_input=False):
    def descend(x):
        scaled, weights = 0.001 * x.T, np.ones(x.shape[1])
        for _ in range(turns):
            weights = weights - scaled @ np.tanh(x @ weights) / len(x)
            if changes_input:
                x[0] += 100
        return weights

    return descend


@pytest.mark.parametrize("turns", [10, 20, 60])
def test_a_scaled_matrix_is_not_stored_for_a_loops_turns(turns):
    kernels = tw.jit(descent(turns)).plan(np.empty((10_007, 37))).kernels
    passes = [kernel for kernel in kernels if kernel.summary.startswith("partial")]
    assert sum(kernel.launches for kernel in passes) == turns
    assert all("multiply" in kernel.summary and len(kernel.writes) == 1 for kernel in passes)


@pytest.mark.parametrize("changes_input", [False, True])
def test_a_scaled_matrix_keeps_the_values_that_it_was_made_from(changes_input):
    descend, x = descent(40, changes_input), whole_numbers(10_007, 37) / 50
    expected = descend(x.copy())
    np.testing.assert_allclose(tw.jit(descend, strict=True)(x), expected, rtol=1e-12)


def summaries(function, *shapes):
    arrays = [np.zeros(shape, np.float32) for shape in shapes]
    return [kernel.summary for kernel in tw.jit(function, strict=True).plan(*arrays).kernels]


def test_projections_stay_out_of_attention_over_heads():
    def layer(x, of_queries, of_keys, of_values, joining):
        q, k, v = (
            (x @ w).reshape(128, 12, 32).swapaxes(0, 1) for w in (of_queries, of_keys, of_values)
        )
        scores = q @ k.mT
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        heads = powers / powers.sum(-1, keepdims=True) @ v
        return heads.swapaxes(0, 1).reshape(128, 384) @ joining

    (attention,) = (s for s in summaries(layer, (128, 384), *[(384, 384)] * 4) if "exp" in s)
    assert "2 dot" in attention


def test_a_large_operand_is_not_read_whole_by_each_few_rows():
    def centred(x, w):
        y = x @ w
        return y - y.max(-1, keepdims=True)

    assert len(summaries(centred, (1024, 256), (256, 2048))) == 2
    assert len(summaries(centred, (100_000, 256), (256, 2048))) == 1
