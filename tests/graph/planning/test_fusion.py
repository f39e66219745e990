import numpy as np
import pytest

import tunewright as tw


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain + bias


def attention(q, k, v):
    return softmax(q @ k.mT / 8) @ v


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("function", "shapes", "kind"),
    [
        (lambda x, y: np.tanh(x * y + 1)[::2].T - 3, [(500, 300), (300,)], "pointwise"),
        (lambda x: (x + 1, x * 2), [(500, 300)], "pointwise"),
        (lambda x: np.sqrt((x * x).sum(axis=1)) + 1, [(500, 300)], "reduction"),
        (softmax, [(512, 1000)], "row pipeline"),
        (layer_norm, [(512, 768), (768,), (768,)], "row pipeline"),
        (lambda a, b, c: np.maximum(a @ b + c, 0), [(200, 90), (90, 300), (300,)], "matrix"),
        (attention, [(4, 256, 64)] * 3, "row pipeline"),
    ],
)
def test_one_kernel(function, shapes, kind):
    arguments, compiled = normal(*shapes), tw.jit(function)
    (kernel,) = compiled.plan(*arguments).kernels
    assert kernel.summary.startswith(kind)
    assert not any("temporary" in name for name in kernel.writes)
    expected = function(*(x.astype("f8") for x in arguments))
    np.testing.assert_allclose(compiled(*arguments), expected, rtol=2e-5, atol=2e-5)


def test_a_long_sum_is_shared_out():
    first, second = tw.jit(lambda x: np.exp(x).sum()).plan(np.empty(1 << 22)).kernels
    assert first.summary == "partial reduction (exp, sum)" and first.writes == second.reads


def test_a_plan_explains_itself_and_runs_nothing():
    before = tw.stats()
    text = str(tw.jit(softmax).plan(np.empty((64, 77))))
    assert "softmax on cpu:" in text and "1 kernel," in text and "reads x" in text
    assert "test_fusion.py:8" in text and "e = np.exp(x - x.max" in text
    assert tw.stats() == before


def test_a_chain_too_long_for_one_kernel():
    def chain(x):
        for step in range(250):
            x = (x ^ step) + (x >> 1)
        return x

    x = np.arange(100)
    assert len(tw.jit(chain).plan(x).kernels) > 1
    np.testing.assert_array_equal(tw.jit(chain)(x), chain(x))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (1, 2, 0)])
def test_results_keep_numpys_memory_order(order):
    def function(x, y):
        pointwise = x + 1, x + y, x[::-1] * 2, x.astype("f8"), x * y[0, 0], x.copy()
        return *pointwise, x.sum(0), x.max(1, keepdims=True), softmax(x), x.T + 1, x[0] @ y[0].T

    x = np.zeros((5, 6, 7), "f4").transpose(order)
    y = np.zeros(x.shape, "f4")

    def strides(results):
        return [np.squeeze(result).strides for result in results]

    assert strides(tw.jit(function)(x, y)) == strides(function(x, y))


@pytest.mark.slow
def test_a_thousand_row_counts_share_a_few_kernels():
    (x,) = normal((1000, 93))
    compiled, expected, before = tw.jit(softmax), softmax(x), tw.stats()
    for rows in range(1, 1001):
        assert np.allclose(compiled(x[:rows]), expected[:rows], rtol=1e-5, atol=0)
    assert 0 < tw.stats().compiles - before.compiles <= 12
