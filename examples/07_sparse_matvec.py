"""A sparse matrix times a vector: loops whose length depends on the data.

The matrix is in compressed rows (CSR): the entries of a row lie from `starts[row]` up to
`starts[row + 1]`. Each point of the grid is a row, and runs a loop of its own length. The column
numbers come from memory, so each is checked before `x` is read.
"""

import numpy as np

import tunewright as tw


@tw.kernel
def sparse_matvec(starts, columns, entries, x, out):
    for row in tw.grid(out.shape[0]):
        total = np.float32(0)
        for k in range(starts[row], starts[row + 1]):
            total += entries[k] * x[columns[k]]
        out[row] = total


def reference(starts, columns, entries, x):
    size = len(starts) - 1
    rows = np.repeat(np.arange(size), np.diff(starts))
    return np.bincount(rows, entries * x[columns], minlength=size)


def make_arguments(size=100_000, mean_row_length=32):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 2 * mean_row_length + 1, size)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    columns = rng.integers(0, size, starts[-1], np.int32)
    entries = rng.standard_normal(starts[-1], np.float32)
    x = rng.standard_normal(size, np.float32)
    return starts, columns, entries, x, np.empty_like(x)


def check(out, expected):
    np.testing.assert_allclose(out, expected, atol=1e-4)


if __name__ == "__main__":
    *inputs, out = make_arguments()
    sparse_matvec(*inputs, out)
    check(out, reference(*inputs))
    print(f"The product of {len(out):,} sparse rows agrees with NumPy's.")
