"""A histogram: one point at a time, atomics, and two loops in a row.

`tw.grid` is like `tw.tiles`, but its indices are plain integers. Many points may fall into one bin
at once, so the count is raised with `tw.atomic_add`. Top-level loops run one after another: all
the bins are zero before any point is counted.
"""

import numpy as np

import tunewright as tw

BINS = 256


@tw.kernel
def histogram(values, counts):
    """Counts the values in equal bins from 0 up to 1, and leaves out the others."""
    bins = counts.shape[0]
    for b in tw.tiles(bins):
        counts[b] = 0
    for i in tw.grid(values.shape[0]):
        value = values[i]
        if 0 <= value < 1:
            tw.atomic_add(counts, int(value * bins), 1)


def reference(values):
    return np.histogram(values[values < 1], BINS, range=(0, 1))[0]


def make_arguments(length=4_000_000):
    values = np.random.default_rng(0).normal(0.5, 0.15, length).astype(np.float32)
    return values, np.empty(BINS, np.int32)


def check(counts, expected):
    np.testing.assert_array_equal(counts, expected)


if __name__ == "__main__":
    values, counts = make_arguments()
    histogram(values, counts)
    check(counts, reference(values))
    print(f"Counted {counts.sum():,} values; the bins equal NumPy's.")
