"""The kernel language's conformance suite. A back end joins by adding its device to `DEVICES`.

Every device is held to NumPy or to plain Python, never to another device. CONFORMANCE_LAYOUT names
one of the guard pages' `LAYOUTS`, which the launches' arrays then get in place of their own.
"""

import itertools
import os
import runpy
from dataclasses import replace
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

import tunewright as tw
from tests.harnesses.fences import SIDES, fenced, fenced_outputs

DEVICES = ["interpreter", "cpu", "cuda", "webgpu"]
SMALL_TILE = 8
LAYOUT = os.environ.get("CONFORMANCE_LAYOUT", "given")


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


def _copies(args, at_end):
    return [fenced(x, at_end, LAYOUT) if isinstance(x, np.ndarray) else x for x in args]


@pytest.fixture
def launches(device):
    """Yields the kernel pinned to a candidate, and fenced copies of the arguments for it.

    Small arrays fit one tile on one thread, so the first candidate is also cut into small tiles.
    """
    at_end = True

    def each(function, *args, every=False, mode="checked"):
        nonlocal at_end
        kernel = tw.kernel(function, device=device, mode=mode)
        found = kernel.candidates(*_copies(args, at_end))
        chosen = found if every else found[:1]
        geometry = found[0].geometry
        if geometry.tile:
            threads = 2 if device == "cpu" else geometry.threads
            small = geometry._replace(tile=(SMALL_TILE,) * len(geometry.tile), threads=threads)
            chosen = [*chosen, replace(found[0], options=found[0].options._replace(geometry=small))]
        # Of candidates that differ only in their threads, the one with most shows most faults.
        ordered = sorted(chosen, key=lambda candidate: candidate.geometry.threads)
        distinct = {(c.geometry.tile, c.options.knobs, c.label): c for c in ordered}
        # Only the CPU's code works on the host's memory by address.
        sides = SIDES if device == "cpu" else [True]
        for candidate in distinct.values():
            print("candidate:", candidate.name)  # Shown if the test fails.
            pinned = kernel.using(candidate)
            for at_end in sides:
                yield pinned, _copies(args, at_end)

    with fenced_outputs(lambda: at_end):
        yield each


@pytest.fixture
def results(launches):
    """Yields the arguments as each launch left them."""

    def each(function, *args, **options):
        for kernel, copies in launches(function, *args, **options):
            kernel(*copies)
            yield copies

    return each


@pytest.fixture
def gives(results):
    """Asserts what the kernel writes to its last argument, an output made like `expected`."""

    def check(expected, function, *inputs, tolerance=0, **options):
        expected = np.asarray(expected)
        for *_, out in results(function, *inputs, np.full_like(expected, 77), **options):
            if tolerance:
                np.testing.assert_allclose(out, expected, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(out, expected)

    return check


def _grid(begin, end=None):
    if end is None:
        begin, end = np.zeros_like(begin).tolist(), begin
    return itertools.product(*map(range, begin, end)) if np.ndim(end) else range(begin, end)


def _atomic(combine):
    def update(array, index, value):
        previous = array[index]
        array[index] = combine(previous, value)
        return previous

    return update


_IN_PYTHON = SimpleNamespace(
    grid=_grid, atomic_add=_atomic(np.add), atomic_min=_atomic(min), atomic_max=_atomic(max)
)


@pytest.fixture
def like_python(results):
    """Asserts that a grid kernel leaves all its arguments as Python's own run of it does."""

    def check(function, *args, **options):
        expected = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
        names = function.__globals__ | {"tw": _IN_PYTHON}
        FunctionType(function.__code__, names, closure=function.__closure__)(*expected)
        for got in results(function, *args, **options):
            for mine, pythons in zip(got, expected, strict=True):
                np.testing.assert_array_equal(mine, pythons)

    return check


@pytest.fixture
def define(tmp_path):
    """The function `generated` of a source text. It is written to a file, where a kernel's is."""
    numbers = itertools.count()

    def load(source):
        path = tmp_path / f"generated{next(numbers)}.py"
        path.write_text(f"import math\nimport numpy as np\nimport tunewright as tw\n{source}\n")
        print(source)
        return runpy.run_path(str(path))["generated"]

    return load


@pytest.fixture
def numbers():
    """Small whole numbers, whose sums and products are exact in any order and any dtype."""
    rng = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32, low=-9, high=10: rng.integers(low, high, shape).astype(
        dtype
    )
