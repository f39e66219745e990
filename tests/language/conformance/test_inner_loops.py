"""Loops along a row, whose steps the compiler may run side by side only if they are independent."""

import numpy as np
import pytest

import tunewright as tw


def normalise(x, out):
    for i in tw.grid(x.shape[0]):
        total, highest = 0.0, -np.inf
        for j in range(x.shape[1]):
            total += x[i, j] * x[i, j]
            highest = np.maximum(highest, x[i, j])
        for j in range(x.shape[1]):
            if x[i, j] > 0:
                out[i, j] = x[i, j] / total + highest


def running_sum(x, out):
    for i in tw.grid(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            total += x[i, j]
            out[i, j] = total


def recurrence(x, out):
    for i in tw.grid(x.shape[0]):
        for j in range(1, x.shape[1]):
            out[i, j] = out[i, j - 1] / 2 + x[i, j]


def last_one_stays(x, out):
    for i in tw.grid(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, 0] = x[i, j]


def triangle(x, out):
    for i in tw.grid(x.shape[0]):
        for j in range(i, x.shape[1] - 1):
            out[i, j] += x[i, j + 1] - x[i, 0]


@pytest.mark.parametrize("columns", [37, 2100])
@pytest.mark.parametrize("function", [normalise, running_sum, recurrence, last_one_stays, triangle])
def test_equals_python(device, results, numbers, monkeypatch, function, columns):
    x = numbers(5, columns).astype(np.float64)
    expected = np.ones_like(x)
    with monkeypatch.context() as plain:
        plain.setattr(tw, "grid", range)
        function(x, expected)
    for _, got in results(function, x, np.ones_like(x)):
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-11)
        if device == "cuda" and columns > 1000:
            break  # Small tiles walk the row step by step, for seconds in Triton's interpreter.


def test_a_loop_along_rows_is_vectorised():
    x = np.ones((100, 300), np.float32)
    assert " x float>" in tw.kernel(triangle).compile(x, x.copy()).source


def test_scratch_of_an_absurd_size_is_refused():
    @tw.kernel
    def absurd(n, out):
        for i in tw.grid(len(out)):
            out[i] = np.ones(n).cumsum().sum()

    with pytest.raises(MemoryError):
        absurd(2**61, np.zeros(2))
