"""Resident arrays that a function captures, while it runs in NumPy."""

import numpy as np
import pytest

import tunewright as tw

pytestmark = pytest.mark.filterwarnings("ignore::tunewright.support.errors.FallbackWarning")


@tw.kernel
def increment(a):
    for i in tw.tiles(a.shape[0]):
        a[i] += 1


def through_numpys_functions(x, captured):
    np.add(captured, x, out=captured)
    np.ravel(captured)[::2] = 7
    np.asarray(captured)[1] += 2
    np.cumsum(np.concatenate([captured[2:], x[2:]]), out=captured)
    return np.dot(captured, captured)


def around_a_kernel(x, captured):
    before = captured * x
    captured[0] = 5
    increment(captured)
    increment(x)
    return captured * x - before


def in_numpy(function, captured):
    def unruly(x):
        unruly.calls = 1  # A side effect, which is never compiled.
        return function(x, captured)

    return tw.jit(unruly)


@pytest.mark.parametrize("function", [through_numpys_functions, around_a_kernel])
def test_every_reader_sees_every_write(card, function):
    plain = np.ones(4), np.zeros(4)
    x, captured = (tw.to_device(each, "card") for each in plain)
    for array in (plain[1], captured) * 3:
        increment(array)  # So that it has a warm path.
    compiled = in_numpy(function, captured)
    for _ in range(4):
        np.testing.assert_array_equal(np.asarray(compiled(x)), function(*plain))
        np.testing.assert_array_equal([np.asarray(x), np.asarray(captured)], plain)


def add_then_scale(x, captured):
    x += 1
    captured *= 10


def test_a_captured_view_of_an_argument(card):
    whole = tw.to_device(np.ones(4), "card")
    in_numpy(add_then_scale, whole[2:])(whole)
    assert np.asarray(whole).tolist() == [2, 2, 20, 20]


def test_an_argument_within_a_captured_array_is_refused_if_either_changes(card):
    whole = tw.to_device(np.ones(4), "card")
    assert float(in_numpy(lambda x, captured: x.sum() + captured.sum(), whole)(whole[2:])) == 6
    with pytest.raises(tw.DeviceError, match="pass both as arguments"):
        in_numpy(add_then_scale, whole)(whole[2:])


def test_elements_and_scalar_results_are_values(card):
    x, history = tw.to_device(np.zeros(4), "card"), []
    for _ in range(3):
        history.append(x[0])
        increment(x)
    assert list(map(float, history)) == [0, 1, 2]
    total = tw.jit(lambda x: x.sum())(x)
    with pytest.raises(ValueError, match="read-only"):
        tw.jit(add_then_scale)(total, x)
    assert float(total) == 12
