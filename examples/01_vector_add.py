"""Vector addition: the smallest kernel.

`tw.tiles` cuts a range into tiles and runs the loop's body once for each, in parallel. A tile
indexes an array as a slice does. The tuner picks its size, and the short tile at the end needs no
care. A kernel returns nothing: it writes into an array that the caller gives it.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def vector_add(x, y, out):
    for i in tw.tiles(out.shape[0]):
        out[i] = x[i] + y[i]


def reference(x, y):
    return x + y


def make_arguments(length=4_000_000):
    x, y = np.random.default_rng(0).standard_normal((2, length), np.float32)
    return x, y, np.empty_like(x)


def check(out, expected):
    np.testing.assert_array_equal(out, expected)


if __name__ == "__main__":
    x, y, out = make_arguments()
    vector_add(x, y, out)
    check(out, reference(x, y))
    print(f"Added {out.size:,} pairs; the sums equal NumPy's.")
