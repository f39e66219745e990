"""A matrix product with an epilogue: nested tile loops, and tuning.

The outermost loop is parallel. A nested one runs in order, so it can carry `acc` from one tile to
the next. The ReLU at the end is applied while the tile is still in the cache.

The kernel says nothing of tile sizes. Each way to run it is a candidate, and `tune` measures them.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def matmul(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = np.maximum(acc, 0)


def reference(a, b):
    return np.maximum(a @ b, 0)


def make_arguments(rows=1024, depth=1024, columns=1024):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((rows, depth), np.float32)
    b = rng.standard_normal((depth, columns), np.float32)
    return a, b, np.empty((rows, columns), np.float32)


def check(out, expected):
    np.testing.assert_allclose(out, expected, atol=1e-3)


if __name__ == "__main__":
    a, b, out = make_arguments(500, 333, 555)
    print(matmul.tune(a, b, out, budget=1.0).summary())
    matmul(a, b, out)
    check(out, reference(a, b))
    print("The product agrees with NumPy's.")
