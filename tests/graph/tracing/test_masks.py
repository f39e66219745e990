"""`where=` of ufuncs and reductions, `out=` of `dot`, and integer powers with array exponents."""

import numpy as np
import pytest

import tunewright as tw

X = np.array([[1.5, -2, 0], [np.nan, 4, np.inf]])
MASK = np.array([[True, True, False], [False, True, False]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: np.divide(1, x, out=np.zeros_like(x), where=x != 0),
        lambda x, m: np.add(x, 1, out=x, where=m[0]),
        lambda x, m: np.sqrt(x[0], out=np.ones((2, 3), np.float32), where=m),
        lambda x, m: np.negative(x, out=x, where=False),
        lambda x, m: np.modf(x, out=(x + 1, x + 2), where=m),
        lambda x, m: (x.sum(where=m), x.prod(0, where=m), x.sum(1, where=m[0], initial=3)),
        lambda x, m: (x.max(0, where=m, initial=-9), np.fmin.reduce(x, where=m, initial=2)),
        lambda x, m: ((x > 0).all(0, where=m), np.any(x < 0, 1, where=m)),
        lambda x, m: (x.mean(1, where=m), x.var(where=m, ddof=1), x.std(1, where=m)),
        lambda x, m: x.astype(np.float32).mean(where=m[0]),
    ],
)
def test_masks(function, check):
    assert check(function, X, MASK, ulps=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: x.max(where=m),
        lambda x, m: x[0].sum(where=m),
        lambda x, m: x.sum(where=x),
        lambda x, m: np.add(x[0], 1, out=x[0] + 1, where=m),
    ],
)
def test_masks_that_numpy_rejects(function, check):
    assert not check(function, X, MASK)


def test_dot_writes_only_to_an_array_in_c_order(check):
    a = np.arange(6.0).reshape(2, 3)
    assert check(lambda a, out: np.dot(a, a.T, out=out), a, np.zeros((2, 2)))
    assert not check(lambda a, out: np.dot(a, a.T, out=out.T), a, np.zeros((2, 2)))


def test_integer_power_checks_its_exponents_on_each_call():
    power = tw.jit(lambda a, b: a**b + 1, strict=True)
    base, exponents = np.arange(-3, 4), np.array([0, 1, 2, 3, 50, 70, 5])
    np.testing.assert_array_equal(power(base, exponents), base**exponents + 1)
    with pytest.raises(ValueError, match="negative integer powers"):
        power(base, -exponents)
