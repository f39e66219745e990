import sys

import numpy as np
import pytest

from tunewright.language import intrinsics as tw
from tunewright.support.errors import BoundsError


def test_print_shows_tiles_as_numpy_does(run, capsys):
    def show(x):
        for i, j in tw.tiles(x.shape):
            print(f"at {i.begin} of {1.5:.2f}", x[i, j].T, (j.size, "{}"), sep="|", end="!")

    x = np.arange(8).reshape(2, 4)
    run(show, x)
    assert capsys.readouterr().out == f"at 0 of 1.50|{x.T}|(4, {{}})!"


def test_assert_names_the_line_and_the_values(run):
    def check(x):
        for i in tw.grid(x.size):
            assert x[i] < 3, f"element {i} is too large"

    run(check, np.zeros(5))
    with pytest.raises(AssertionError, match=r"kernel check, test_printing.py:\d+ .*element 3 is"):
        run(check, np.arange(5))


def test_a_step_of_zero_stops_the_kernel(run):
    def loop(x, step):
        for k in range(0, 4, step):
            x[k] = 1

    with pytest.raises(AssertionError, match="step is zero"):
        run(loop, np.zeros(5), 0)


def test_an_index_outside_a_tile_stops_the_kernel(run):
    def pick(x, k):
        x[0] = x[:].cumsum()[k]

    with pytest.raises(BoundsError, match="index 5 is out of range for a tile of length 5"):
        run(pick, np.zeros(5), 5)


def test_breakpoint_shows_the_variables(run, monkeypatch):
    def paused(x):
        for i in tw.tiles(x.size):
            doubled = x[i] * 2
            breakpoint()
            x[i] = doubled

    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(sys._getframe(1).f_locals))
    run(paused, np.arange(6))
    assert [frame["doubled"].tolist() for frame in seen] == [[0, 2, 4, 6], [8, 10]]


def test_an_empty_tile_has_no_maximum(run):
    def largest(x, n):
        x[0] = x[:n].max()

    with pytest.raises(ValueError, match="an empty tile has no maximum"):
        run(largest, np.zeros(5), 0)
