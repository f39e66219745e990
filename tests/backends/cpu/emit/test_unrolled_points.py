"""A short scalar body is written several times, and each point must still run once."""

import numpy as np
import pytest

import tunewright as tw


@tw.kernel
def count(labels, counts):
    for i in tw.grid(len(labels)):
        if labels[i] >= 0:
            tw.atomic_add(counts, labels[i], 1)


def scalar(*arguments):
    candidates = count.candidates(*arguments)
    return count.using(next(each for each in candidates if each.geometry.tile == (1,)))


@pytest.mark.parametrize("length", [17, 18, 19, 20, 100_003])
def test_each_point_runs_once(length):
    labels, counts = np.arange(length) % 50 - 1, np.zeros(49, int)
    kernel = scalar(labels, counts)
    kernel(labels, counts)
    np.testing.assert_array_equal(counts, np.bincount(labels[labels >= 0], minlength=49))
    assert kernel.compile(labels, counts).source.count("icmp uge") > 4


@pytest.mark.parametrize("place", range(16, 23))
def test_each_copy_checks_its_own_index(place):
    labels, counts = np.zeros(23, int), np.zeros(49, int)
    labels[place] = 77
    with pytest.raises(tw.BoundsError, match="index 77"):
        scalar(labels, counts)(labels, counts)
