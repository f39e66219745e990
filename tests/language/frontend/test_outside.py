"""Globals, closures, compile-time arguments and choices."""

import functools
import types
from typing import NamedTuple

import numpy as np
import pytest

import tunewright
from tunewright.language import intrinsics as tw
from tunewright.language.frontend import ArrayType, constant_parameters, translate
from tunewright.support.watch import CallWatch

SCALE = 2
TABLE = np.arange(40.0)
SETTINGS = types.ModuleType("settings")
SETTINGS.shift = 5


class Pair(NamedTuple):
    low: float
    high: float


def helper(x, by=1):
    return x * SCALE + by


def uses_globals(out):
    for i in tw.tiles(out.size):
        out[i] = helper(TABLE[i]) + SETTINGS.shift + abs(np.pi * 0)


def holds(translation):
    return all(watch.holds() for watch in translation.watches)


def test_globals_are_read_and_watched_natively(run, translation):
    out = np.zeros(6)
    run(uses_globals, out)
    assert out.tolist() == [6, 8, 10, 12, 14, 16]
    result = translation(uses_globals, out)
    assert [array is TABLE for array in result.captured] == [True]
    # Only the layout of the array takes a Python call.
    assert sum(isinstance(watch, CallWatch) for watch in result.watches) == 1


@pytest.mark.parametrize("name", ["SCALE", "TABLE", "helper", "shift", "abs"])
def test_rebinding_fails_a_watch(translation, monkeypatch, name):
    result = translation(uses_globals, np.zeros(6))
    assert holds(result)
    monkeypatch.setitem(vars(SETTINGS) if name == "shift" else globals(), name, 3)
    assert not holds(result)


def test_closures_and_lists_are_watched(translation):
    offset, weights = 1, [1, 2]

    def kernel(out):
        out[0] = offset + sum(weights)

    first = translation(kernel, np.zeros(1))
    weights[0] = 5
    second = translation(kernel, np.zeros(1))
    assert (holds(first), holds(second)) == (False, True)
    offset = 2
    assert not holds(second)


def test_kinds_of_callables(run):
    class Model:
        gain = 3

        def apply(self, x):
            return x * self.gain

    model, jitted, partial = Model(), tunewright.jit(helper), functools.partial(helper, by=7)

    def kernel(out, n):
        pair = Pair(n, high=2 * n) if n else Pair(0, 0)
        out[0], out[1], out[2] = model.apply(pair.high), jitted(pair.low), partial(n)
        out[3] = np.array([4, 5, 6])[n]

    out = np.zeros(4)
    run(kernel, out, 2)
    assert out.tolist() == [12, 5, 11, 6]


def test_constants_decide_branches_and_choices_are_listed(run, translation):
    def kernel(out, twice: tw.Const, bias):
        for i in tw.tiles(out.size, size=tw.choice(2, 3)):
            acc = 0
            for _ in range(out.size):
                acc += tw.choice(0.5, 1.5, 2.5)
            if twice:
                acc *= 2
            if bias is not None:
                acc += bias[i]
            out[i] = acc + i.size

    out = np.zeros(6)
    run(kernel, out, True, None, choices=(1, 2))
    assert out.tolist() == [33] * 6
    assert translation(kernel, out, False, None).choices == ((2, 3), (0.5, 1.5, 2.5))


def test_constant_parameters():
    def kernel(a: tw.Const, b: "tw.Const", c: tw.Const[int], d: int, e):
        pass

    assert constant_parameters(kernel) == {"a", "b", "c"}


def test_sizing_scalars(translation):
    def kernel(out, n, m):
        for i in tw.grid(n - 1):
            for _ in range(m):
                out[i] += 1

    assert translation(kernel, np.zeros(9), 9, 9).sizing_scalars == {"n"}


def test_one_array_under_two_names():
    def double(x, out):
        out[0] = x[0] * 2

    given = ArrayType(np.dtype("f4"), (9,), (False,), (1,), 36)
    result = translate(double, {"x": given, "out": given._replace(same_as="x")})
    assert [each.name for each in result.definition.parameters] == ["x"]
    assert result.written == {"x"}
