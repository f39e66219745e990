"""What depends on the version of Python or NumPy. Each test failed under one that is supported."""

import runpy
import sys
from typing import NamedTuple

import numpy as np
import pytest

import tunewright as tw
from tunewright.megakernel.cpu.reads import Read, uses_of
from tunewright.support.purity import is_plain_named_tuple
from tunewright.tuning.autotune.fingerprint import Survey

RATES = {}
LAZY = """
lazy import math
lazy from numpy import tanh
lazy from lazy_constants import SCALE
import tunewright as tw

def squash(x):
    return tanh(x)

def scale(x):
    return x * SCALE

def exponentiate(x):
    for i in tw.grid(len(x)):
        x[i] = math.exp(x[i])
"""


def fingerprint(value):
    return Survey([value]).digests[0]


def test_reading_its_annotations_leaves_a_named_tuple_plain():
    class Pair(NamedTuple):
        first: int
        second: int

    assert is_plain_named_tuple(Pair)
    assert list(Pair.__annotations__) == ["first", "second"]
    assert is_plain_named_tuple(Pair)


@pytest.mark.parametrize("holds", [lambda n: n is True, lambda n: all(k > 0 for k in range(1, n))])
def test_a_comparison_with_a_built_in_constant_is_no_use_of_is(holds):
    function = tw.jit(lambda x: np.float32(x.sum()) * holds(2), strict=True)
    assert function(np.ones(3)) == 3 * holds(2)


def test_a_methods_changes_to_its_object_are_state():
    class Recorder:
        def __init__(self):
            self.last, self.seen = 0, {}

        def __call__(self, x):
            self.last = x
            self.seen[x] = x

    before = fingerprint(recorder := Recorder())
    recorder(1)
    assert fingerprint(recorder) == before


def test_common_constants_are_keys():
    reads = uses_of((lambda: RATES[-1] + RATES[""]).__code__).reads
    assert reads == {Read("RATES", True, ((False, key),)) for key in (-1, "")}


@pytest.mark.skipif(sys.version_info < (3, 15), reason="it has no lazy imports")
def test_lazy_imports_are_followed(tmp_path, monkeypatch):
    (tmp_path / "lazy_constants.py").write_text("SCALE = 2\n")
    (path := tmp_path / "lazily.py").write_text(LAZY)
    monkeypatch.syspath_prepend(tmp_path)
    names, x = runpy.run_path(str(path)), np.zeros(3)
    tw.kernel(names["exponentiate"])(x)
    np.testing.assert_allclose(tw.jit(names["squash"], strict=True)(x), np.tanh([1, 1, 1]))
    before = fingerprint(names["scale"])
    assert names["scale"](1) == 2
    assert fingerprint(names["scale"]) == before
