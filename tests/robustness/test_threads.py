"""Many threads at once, with Python switching between them as often as it can."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw
from tunewright.graph.measuring.contest import Contest
from tunewright.support import settings

THREADS = 12


def together(work):
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(number):
        barrier.wait()
        work(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def row_sums(x, factor):
    return (x * factor).sum(axis=1)


def add_row_sums(x, factor, out):
    for i in tw.tiles(x.shape[0]):
        out[i] += (x[i, :] * factor).sum(axis=1)


def check(function, kernel, rows, factor):
    x = np.arange(rows * 300).reshape(rows, 300) + factor
    expected, out = row_sums(x, factor), np.ones(rows, int)
    assert_array_equal(function(x, factor), expected)
    assert_array_equal(function(x, factor=factor), expected)
    kernel(x, factor, out)
    assert_array_equal(out, expected + 1)


@pytest.mark.usefixtures("empty_cache")
def test_first_calls_of_shared_and_own_functions_on_new_shapes():
    shared = tw.jit(row_sums), tw.kernel(add_row_sums)

    def work(number):
        own = tw.jit(row_sums), tw.kernel(add_row_sums)
        for turn in range(8):
            check(*(shared if turn % 2 else own), 300 + (number + turn) % 3, number)

    fallbacks = tw.stats().fallbacks
    together(work)
    assert tw.stats().fallbacks == fallbacks


def test_each_thread_has_its_own_errstate():
    function, x = tw.jit(lambda x: 1 / x), np.zeros(3)

    def work(number):
        with np.errstate(divide="raise" if number % 2 else "ignore"):
            for _ in range(100):
                try:
                    function(x)
                except FloatingPointError:
                    assert number % 2
                else:
                    assert not number % 2

    with pytest.warns(tw.FallbackWarning, match="errstate"):
        together(work)


@pytest.mark.slow
@pytest.mark.usefixtures("empty_cache")
def test_calls_amid_tuning_and_changes_of_settings():
    function, kernel = tw.jit(row_sums), tw.kernel(add_row_sums)
    before = settings.current()

    def work(number):
        for turn in range(12):
            rows = 100 << (number + turn) % 3
            changes = [{"threads": 1}, {"threads": 3}, {"tune": "explore", "budget": 0.05}, {}]
            with tw.settings(**changes[(number + turn // 3) % 4]):
                check(function, kernel, rows, number)
            if turn == number:
                x, out = np.ones((rows, 300), int), np.zeros(rows, int)
                function.tune(x, 2, budget=0.05)
                kernel.tune(x, 2, out, budget=0.05)
                assert not out.any()

    together(work)
    assert settings.current() is before


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("change", ["a setting", "a closure"])
def test_a_change_that_another_thread_makes_in_the_midst_of_tuning(change, monkeypatch):
    def change_then_contest(*args, **kwargs):
        nonlocal shift
        if change == "a closure":
            shift = 5
        else:
            later.enter_context(tw.settings(budget=0.06))
        return contest(*args, **kwargs)

    contest, shift, x = Contest.run, 1, np.arange(99)
    function, tunings = tw.jit(lambda x: x + shift), tw.stats().tunings
    monkeypatch.setattr(Contest, "run", change_then_contest)
    with tw.settings(tune="explore", budget=0.05), ExitStack() as later:
        assert function(x)[0] in (1, shift)
        monkeypatch.undo()
    assert change == "a closure" or tw.stats().tunings > tunings
    fallbacks = tw.stats().fallbacks
    assert_array_equal(function(x), x + shift)
    assert tw.stats().fallbacks == fallbacks
