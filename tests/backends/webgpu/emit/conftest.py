from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Geometry, Options
from tunewright.backends.webgpu import adapter


@pytest.fixture(params=["native", "portable"])
def each_adapter(request):
    """The portable one has no subgroups and no 64-bit types, and enforces the least limits."""
    if request.param == "native":
        yield request.param
    else:
        with adapter.restricted(adapter.portable()):
            yield request.param


@pytest.fixture
def pinned():
    """The kernel with these tile sizes, workgroup size and knobs."""

    def pin(function, args, tile, threads=64, **knobs):
        kernel = tw.kernel(function, device="webgpu")
        options = Options(Geometry(tile, threads), tuple(knobs.items()))
        return kernel.using(replace(kernel.candidates(*args)[0], options=options))

    return pin


@pytest.fixture
def numbers():
    """Small whole numbers, whose sums and products are exact in any order."""
    rng = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32: rng.integers(-9, 10, shape).astype(dtype)
