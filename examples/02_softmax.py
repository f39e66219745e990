"""Softmax: NumPy's own functions work on tiles.

`x[rows, :]` is a tile of whole rows. Reductions, broadcasting and ufuncs mean what they do in
NumPy, but the rows stay in the cache from the first line of the body to the last.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def softmax(x, out):
    for rows in tw.tiles(x.shape[0]):
        scores = x[rows, :]
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[rows, :] = weights / weights.sum(axis=1, keepdims=True)


def reference(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def make_arguments(rows=4096, columns=1024):
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return x, np.empty_like(x)


def check(out, expected):
    np.testing.assert_allclose(out, expected, rtol=1e-5)


if __name__ == "__main__":
    x, out = make_arguments()
    softmax(x, out)
    check(out, reference(x))
    print(f"The softmax of {len(x):,} rows agrees with NumPy's.")
