import numpy as np
import pytest

from tunewright.support.errors import ConfigError
from tunewright.tuning.space import expand


def gemm(x, block, unroll=1):
    return x, block, unroll


def test_each_function_gets_the_parameters_that_it_names():
    space = {
        "block": np.array([128, 64]),
        "unroll": [4, 2],
        "where": [lambda block, unroll: block * unroll <= 256],
        "cost": lambda block: 1 / block,
    }
    found = expand({"gemm": gemm, "loop": lambda x, unroll: unroll, "plain": np.negative}, space)
    assert [each.name for each in found] == [
        "gemm(block=128, unroll=2)",
        "gemm(block=64, unroll=4)",
        "gemm(block=64, unroll=2)",
        "loop(unroll=4)",
        "loop(unroll=2)",
        "plain",
    ]
    assert found[0].prepare()("x") == ("x", 128, 2) and found[-1].prepare() is np.negative
    assert (found[0].parameters, found[0].estimate) == ({"block": 128, "unroll": 2}, 1 / 128)
    assert found[3].estimate is None


def test_where_and_cost_can_be_parameters_too():
    (only,) = expand({"f": lambda **_: 0}, {"where": ["here"], "cost": [np.float32]})
    assert only.name == "f(where='here', cost=float32)"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ([1], "must be a dict"),
        ({"block": 4}, "'block' needs a list"),
        ({"block": "ab"}, "'block' needs a list"),
        ({"block": []}, "from 1 to"),
        ({"block": range(10**12)}, "from 1 to"),
        ({"block": [1, 1]}, "each value once"),
        ({"block": [object()]}, "no lasting name"),
        ({"a b": [1]}, "cannot be the name"),
        ({"blok": [1]}, "no candidate takes a keyword argument 'blok'"),
        ({"block": [1], "where": lambda blok: True}, "'where' takes 'blok'"),
        ({"block": [1], "where": lambda block: False}, "no point meets"),
        ({"block": [0], "cost": lambda block: 1 / block}, "'cost' raised ZeroDivisionError"),
        ({"block": [0], "cost": lambda block: None}, "not a number"),
        ({"block": range(2000), "unroll": range(2000)}, "4,000,000 combinations"),
        ({"block": range(300), "unroll": range(300)}, "valid points"),
    ],
)
def test_a_bad_space_is_explained(space, message):
    with pytest.raises(ConfigError, match=message):
        expand({"gemm": gemm}, space)
