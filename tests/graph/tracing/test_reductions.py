"""Reductions and products against NumPy."""

import itertools

import numpy as np
import pytest

NAMES = [
    "sum",
    "prod",
    "max",
    "min",
    "mean",
    "var",
    "std",
    "any",
    "all",
    "argmax",
    "argmin",
    "count_nonzero",
]


def sample(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, 4, shape).astype(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_reduction(check, name):
    def function(x, axis, keepdims):
        return getattr(np, name)(x, axis=axis, keepdims=keepdims)

    axes = [None, 0, -1, (0, 2), (), 3, (0, 0), [0], 1.0]
    for dtype, shape in itertools.product(("?", "i1", "u4", "f4"), ((2, 3, 4), (2, 0, 3))):
        for axis, keepdims in itertools.product(axes, (False, True)):
            check(function, sample(shape, dtype), axis, keepdims, ulps=4)
    assert check(function, sample((), "f8"), None, False)
    for axis in (0, -1, 1, (0,)):
        check(function, sample((), "f8"), axis, False)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(dtype=np.int8), x.prod(1, np.float32), x.mean(0, dtype=np.float64)),
        lambda x: (x.sum(initial=5), x.max(1, initial=2), x[:0].min(initial=1)),
        lambda x: (x.var(ddof=1), x.std(0, ddof=1, keepdims=True), x.var(dtype=np.float64)),
        lambda x: (np.add.reduce(x), np.logical_xor.reduce(x, 1), np.fmax.reduce(x, None)),
        lambda x: np.bitwise_and.reduce(x.astype(np.uint8)[:0]),
        lambda x: x.sum(0, out=np.zeros_like(x.sum(0))),
    ],
)
@pytest.mark.parametrize("dtype", ["?", "i2", "f4"])
def test_options(check, function, dtype):
    assert check(function, sample((3, 4), dtype), ulps=4)


def test_an_initial_value_out_of_range_fails_as_in_numpy(check):
    assert not check(lambda x: x.max(initial=300), sample(3, "i1"))


@pytest.mark.parametrize("name", ["matmul", "dot", "outer", "vecdot"])
def test_products(check, name):
    shapes = [(), (3,), (2, 3), (3, 2), (3, 0), (0, 2), (4, 2, 3), (1, 3, 2), (5, 1, 3, 3)]
    compared = 0
    for left, right in itertools.product(shapes, repeat=2):
        for dtypes in (("f4", "i1"), ("?", "?"), ("u1", "i4")):
            a, b = sample(left, dtypes[0]), sample(right, dtypes[1], 1)
            compared += check(lambda a, b: getattr(np, name)(a, b), a, b, ulps=1)
    assert compared > 30
