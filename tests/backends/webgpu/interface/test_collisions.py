"""A narrow store pays for compare-and-swap only where two of its steps may name one element."""

import numpy as np
import pytest

import tunewright as tw


def transposed(x, out):
    for i, j in tw.tiles(x.shape):
        out[j, i] = x[i, j].T


def reversed_rows(x, out):
    for i in tw.tiles(x.shape[0]):
        out[x.shape[0] - 1 - i, :] = x[i, :]


def antidiagonals(x, out):
    for i, j in tw.grid(x.shape):
        out[0, i + j] = x[i, j]


def halved(x, out):
    for i in tw.grid(x.shape[0]):
        out[0, i // 2] = x[i, 0]


@pytest.mark.parametrize(
    ("function", "collides"),
    [(transposed, False), (reversed_rows, False), (antidiagonals, True), (halved, True)],
)
def test_which_stores_may_collide(function, collides):
    x, out = np.zeros((2, 300, 300), np.int8)
    source = tw.kernel(function, mode="unchecked").compile(x, out, target="webgpu:portable").source
    assert ("atomicCompareExchangeWeak" in source) == collides
