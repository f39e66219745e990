"""Philox takes 64-bit seeds and counters, yet needs no 64-bit integers of the adapter."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.webgpu import adapter


def draw(out, seed):
    for i in tw.grid(out.size):
        out[i] = tw.random(seed, i)


@pytest.mark.parametrize("seed", [-7, 2**40 + 1, np.uint32(4_000_000_000)])
def test_a_portable_adapter_draws_the_cpus_numbers(seed):
    expected, found = np.zeros((2, 100), np.float32)
    tw.kernel(draw, device="cpu")(expected, seed)
    with adapter.restricted(adapter.portable()):
        tw.kernel(draw, device="webgpu")(found, seed)
    assert len(set(expected)) == len(expected)
    np.testing.assert_array_equal(found, expected)
