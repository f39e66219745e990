"""A product with softmax weights, computed block by block, against NumPy."""

import numpy as np
import pytest

import tunewright as tw


def weights(scores):
    return np.exp(scores - scores.max(axis=-1, keepdims=True))


def normalised_first(q, k, v, mask, filler):
    e = weights(np.where(mask, q @ k.mT, filler))
    return e / e.sum(axis=-1, keepdims=True) @ v


def normalised_last(q, k, v, mask, filler):
    e = weights(np.where(mask, filler, q @ k.mT))
    return e @ v / e.sum(axis=-1, keepdims=True)


def arguments(dtype, queries=37, keys=333, filler=-np.inf):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 21)).astype(dtype) for n in (queries, keys, keys))
    # The first and last blocks of keys are hidden from every query.
    mask = (np.arange(keys) >= 100) & (np.arange(keys) < 120 + np.arange(queries)[:, None])
    return q, k, v, mask, dtype(filler)


def check(compiled, function, *given):
    (kernel,) = compiled.plan(*given, target="cpu").kernels
    assert "softmax_block" in kernel.selected.name
    with np.errstate(all="ignore"):
        expected = function(*given)
    size = np.abs(expected[np.isfinite(expected)]).max()
    tolerance = 200 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(compiled(*given), expected, rtol=tolerance, atol=tolerance * size)


def test_special_numbers_come_out_as_in_numpy():
    compiled = tw.jit(normalised_first, strict=True)
    check(compiled, normalised_first, *arguments(np.float32))
    for filler in (-np.inf, -1e9, 0, np.nan):
        q, k, v, mask, filler = arguments(np.float32, filler=filler)
        mask[3], q[5, 0], q[6] = False, np.nan, 1e3
        mask[7, 130], v[300, 2], v[0, 4], v[110, 6] = True, np.nan, np.inf, -np.inf
        if np.isnan(filler):
            assert np.isnan(compiled(q, k, v, mask, filler)).all()
        else:
            check(compiled, normalised_first, q, k, v, mask, filler)

    q, k, v, mask, filler = arguments(np.float32)
    check(compiled, normalised_first, 0 * q, k, np.full_like(v, 1e38), mask | True, filler)


@pytest.mark.parametrize(("dtype", "queries"), [(np.float64, 37), (np.float32, 9)])
def test_the_division_may_come_after_the_product(dtype, queries):
    q, k, v, mask, filler = arguments(dtype, queries)
    mask[3] = False
    check(tw.jit(normalised_last, strict=True), normalised_last, q, k, v, ~mask, filler)


def test_weights_that_are_also_returned_are_computed_whole():
    def both(scores, v):
        e = weights(scores)
        p = e / e.sum(axis=-1, keepdims=True)
        return p, p @ v

    rng = np.random.default_rng(0)
    given = rng.standard_normal((20, 300)), rng.standard_normal((300, 8))
    compiled = tw.jit(both, strict=True)
    assert not any("softmax_block" in k.selected.name for k in compiled.plan(*given).kernels)
    for got, expected in zip(compiled(*given), both(*given), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9)
