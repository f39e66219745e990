"""Races that the text of a kernel makes plain are refused, and their look-alikes are not."""

import numpy as np
import pytest

import tunewright as tw


def last_writer(x):
    for i in tw.tiles(len(x)):
        x[0, 0] = x[i, 1].sum()


def running_sum(x):
    for i in tw.grid(1, len(x)):
        x[i, 0] = x[i - 1, 0] + x[i, 0]


def smooth_in_place(x):
    for i, j in tw.tiles((1, 1), (len(x) - 1, x.shape[1] - 1)):
        x[i, j] = (x[i, j - 1] + x[i, j + 1]) / 2


def one_value_for_all(x):
    for _ in tw.grid(len(x)):
        x[0, 0] = 5


def another_column(x):
    for i in tw.grid(1, len(x)):
        x[i, 0] = x[i - 1, 1]


def even_from_odd(x):
    for i in tw.grid(len(x) // 2):
        x[2 * i, 0] = x[2 * i + 1, 0]


def red_from_black(x):
    for i in tw.grid(1, len(x)):
        if i % 2:
            x[i, 0] = x[i - 1, 0]


def beside_the_diagonal(x):
    for i in tw.grid(1, len(x)):
        x[i, i] = x[i - 1, i]


def past_the_end(x):
    for i in tw.grid(2):
        x[i + 2, 0] = x[i, 0]


def in_order(x):
    for i in tw.grid(len(x)):
        for j in range(1, x.shape[1]):
            x[i, j] += x[i, j - 1]


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (last_writer, "would all update the same element of `x`"),
        (running_sum, "over `i` run in parallel, and each would read an element of `x`"),
        (smooth_in_place, "over `j` run in parallel, and each would read"),
    ],
)
def test_a_plain_race_is_refused(kernel, words):
    with pytest.raises(tw.CompileError, match=words):
        tw.kernel(kernel)(np.ones((40, 40)))


@pytest.mark.parametrize(
    "kernel",
    [
        one_value_for_all,
        another_column,
        even_from_odd,
        red_from_black,
        beside_the_diagonal,
        past_the_end,
        in_order,
    ],
)
def test_a_look_alike_gives_pythons_result(kernel, monkeypatch):
    x, expected = (np.arange(1600.0).reshape(40, 40) for _ in range(2))
    tw.kernel(kernel, device="interpreter")(x)
    monkeypatch.setattr(tw, "grid", range)
    kernel(expected)
    np.testing.assert_array_equal(x, expected)
