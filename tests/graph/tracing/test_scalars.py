"""Numbers among the arguments are run-time values, unless they decide something."""

import math

import numpy as np
import pytest

from tunewright.runtime.signature import NumberGuard, ValueGuard

X = np.arange(6, dtype=np.float32)


def test_a_number_used_as_it_is_needs_no_python(traced):
    function = traced(lambda x, a, n: x * a + n, X, 2.0, 1)
    assert function.trace.guards[1:] == (NumberGuard(float), NumberGuard(int))
    assert function.trace.derive is None
    np.testing.assert_array_equal(function(X, 0.5, 3), X * 0.5 + 3, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, n: x * (1 / n) + a * 0.5,
        lambda x, a, n: x / math.sqrt(n) + np.sqrt(a),
        lambda x, a, n: x * (n**30 % 7) - round(a) + abs(-a) + math.floor(a),
        lambda x, a, n: x * np.float32(a) + np.float64(2) * n + divmod(n, 2)[1],
        lambda x, a, n: x * max(a, 0) + np.clip(a, 0, 3) + np.arange(6) * a,
        lambda x, a, n: np.full(2, a) * (isinstance(n, int) and np.isscalar(a)),
    ],
)
def test_arithmetic_is_replayed(traced, function):
    compiled = traced(function, X, 1.5, 4)
    np.testing.assert_array_equal(compiled(X, 7.25, 9), function(X, 7.25, 9), strict=True)


def test_a_step_that_a_loop_repeats_is_replayed_once(traced):
    def function(x, n, turns):
        for turn in range(turns):
            x = x + (n + 1000) + (n + 1000.0) + (n + turn % 2)
        return x

    few, many = (traced(function, X, 3, turns) for turns in (2, 20))
    assert many.trace.derived_count == few.trace.derived_count
    np.testing.assert_array_equal(many(X, 7, 20), function(X, 7, 20), strict=True)


def test_a_returned_number_is_computed_again(traced):
    assert traced(lambda a, n: (a, a * n + 1), 1.5, 2)(2.5, 4) == (2.5, 11.0)


def test_a_branch_guards_its_outcome(traced):
    function = traced(lambda x, a: x * a if a > 0 else -x, X, 1.0)
    np.testing.assert_array_equal(function(X, 3.0), X * 3)
    assert not function.applies(X, -1.0)


def test_an_error_or_another_type_ends_the_trace(traced):
    assert not traced(lambda x, n: (1 / n, x)[1], X, 2).applies(X, 0)
    assert not traced(lambda x, n: x * 2**n, X, 2).applies(X, -1)
    assert not traced(lambda x, a: x * a**0.5, X, 2.0).applies(X, -2.0)


def test_an_integer_that_no_launch_sees_is_still_checked(traced):
    x = np.ones(2, np.int8)
    assert not traced(lambda x, n: (x + n, -x)[1], x, 1).applies(x, 300)
    assert not traced(lambda x, n: x + n * 2, x, 1).applies(x, 100)


def test_a_shape_pins_its_number(traced):
    function = traced(lambda x, n: x.reshape(n, -1) / n * (1 / n), X, 2)
    assert function.trace.guards[1] == ValueGuard(2)
    assert function.trace.derive is None
    np.testing.assert_array_equal(function(X, 2), X.reshape(2, -1) / 4)
    half = traced(lambda x, n: x[: n // 2] + 1, X, 4)
    assert half.applies(X, 5)
    assert not half.applies(X, 6)


@pytest.mark.parametrize("value", [True, "relu", None, np.dtype("f4"), np.float32, float])
def test_other_values_are_guarded(traced, value):
    function = traced(lambda x, option: x + 1, X, value)
    assert function.trace.guards[1] == ValueGuard(value)
    assert function.trace.derive is None
