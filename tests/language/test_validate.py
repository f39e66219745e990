"""mode="validate" names two writes that race, and otherwise changes nothing."""

import re

import numpy as np
import pytest

import tunewright as tw


@pytest.fixture(params=["cpu", "interpreter"])
def validated(request):
    return tw.kernel(mode="validate", device=request.param)


def scatter_points(index, out):
    for i in tw.grid(index.shape[0]):
        if index[i] >= 0:
            out[index[i]] = i


def scatter_tiles(index, out):
    for i in tw.tiles(index.shape[0]):
        out[index[i]] = 1


@pytest.mark.parametrize("function", [scatter_points, scatter_tiles])
def test_a_race_names_the_element_and_both_iterations(validated, function):
    run, index, out = validated(function), np.arange(100)[::-1].copy(), np.zeros(100, int)
    for _ in range(3):
        run(index, out)
    index[71] = index[5]
    with pytest.raises(tw.Error, match=r"race for out\[94\]") as caught:
        run(index, out)
    assert sorted(re.findall(r"iteration \((\d+)\)", str(caught.value))) == ["5", "71"]


def test_writes_that_are_not_made_do_not_race(validated):
    index, out = np.array([-1, 2, -1, 0] + [-1] * 30), np.zeros(3, int)
    validated(scatter_points)(index, out)
    assert out.tolist() == [3, 0, 1]


def test_a_race_names_both_lines(validated):
    def mirror(out):
        for i, j in tw.grid((1, 0), (3, 20)):
            out[i, j] = 1
            if i == 2 and j == 7:
                out[1, 19 - j] = 2

    with pytest.raises(tw.Error, match=r"race for out\[1, 12\]") as caught:
        validated(mirror)(np.zeros((3, 20)))
    first = mirror.__code__.co_firstlineno
    assert re.search(rf"\b{first + 2}\b.*iteration \(1, 12\)", str(caught.value))
    assert re.search(rf"\b{first + 4}\b.*iteration \(2, 7\)", str(caught.value))


def test_one_element_for_every_tile_is_a_race(validated):
    @validated
    def total(x, out):
        for i in tw.tiles(x.shape[0]):
            if x[i].sum() > 0:
                out[0] = x[i].sum()

    with pytest.raises(tw.Error, match=r"race for out\[0\]"):
        total(np.ones(9), np.zeros(1))


def test_rewrites_later_loops_and_atomics_are_no_races(validated):
    @validated
    def busy(x, out, total):
        for i in tw.tiles(x.shape[0]):
            out[i, :] = 0
            for j in tw.tiles(x.shape[1]):
                out[i, j] += x[i, j]
        for k in tw.grid(x.shape[0]):
            out[x.shape[0] - 1 - k, 0] += 1
            tw.atomic_add(total, 0, 1)

    x, out, total = np.ones((23, 40)), np.ones((23, 40)), np.zeros(1, int)
    busy(x, out, total)
    x[:, 0] += 1
    np.testing.assert_array_equal(out, x)
    assert total[0] == 23


def test_bounds_are_still_checked(validated):
    with pytest.raises(tw.BoundsError, match="index 40"):
        validated(scatter_tiles)(np.array([0, 1, 40]), np.zeros(9))
