import tracemalloc

import numpy as np
import pytest

from tunewright.support.errors import TuneError
from tunewright.tuning import check
from tunewright.tuning.checking.compare import Verdict, compare


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("got", "expected", "reason"),
    [
        (np.array([np.nan, 1]), np.array([1, np.nan]), "result[0] is nan, not 1.0"),
        (np.array([np.inf]), np.array([-np.inf]), "is inf, not -inf"),
        (np.array([1e308]), np.array([np.inf]), "not inf"),
        (np.array([2**62 + 1]), np.array([2**62]), "1 of 1 values differ"),
        (np.ones(2, np.float32), np.ones(2), "dtype float32, not float64"),
        (np.ones(1), np.ones(2), "shape (1,), not (2,)"),
        (np.array([1e-20]), np.array([2e-20]), "result[0]"),
        (np.array([1 + 1e-9]), np.array([1.0]), "result[0]"),
        (np.float16([1.02]), np.float16([1]), "result[0]"),
        (np.array([1, 2.1, -1e30]), np.array([1, 2, -1e30]), "result[1]"),
        ((1, 2.0, 3.0), (1, 2.0), "a tuple of 3, not a tuple of 2"),
        ({"a": 1}, {"b": 1}, "result['b'] is missing"),
        (None, np.ones(2), "result is None"),
        ([2, 1], [1, 2], "result is [2, 1]"),
        ((n for n in "a"), (n for n in "b"), "generator"),
    ],
)
def test_differences_are_named(got, expected, reason):
    verdict = check(lambda: got, lambda: expected, ())
    assert not verdict.ok and reason in verdict.reason and verdict.largest_error > 0


def test_special_values_match_in_place_and_the_largest_error_is_given():
    expected = np.array([np.nan, np.inf, -np.inf, 1.0, 0.0])
    got = expected + np.array([0, 0, 0, 2.0**-50, 0])
    assert check(lambda: [got, "a"], lambda: [expected, "a"], ()) == Verdict(True, "", 2.0**-50)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regrouped_products_pass_and_a_lost_term_does_not(dtype):
    args = normal(40, 4096, dtype=dtype), normal(4096, 40, dtype=dtype, seed=1)

    def regrouped(a, b):
        return sum(a[:, k::16] @ b[k::16] for k in range(16))

    verdict = check(regrouped, np.matmul, args, None, 4096)
    assert verdict.ok and verdict.largest_error > 0
    assert not check(lambda a, b: a[:, 1:] @ b[1:], np.matmul, args, None, 4096).ok


@pytest.mark.parametrize("seed", range(20))
def test_an_output_that_cancels_wholly(seed):
    x = normal(5000, seed=seed)
    x -= x.mean()
    assert check(lambda x: x.reshape(-1, 8).sum(0).sum(), np.sum, (x,), None, x.size).ok
    assert not check(lambda x: x.sum() + np.float32(0.01), np.sum, (x,), None, x.size).ok


def test_a_step_in_the_reference_excuses_nothing():
    x = np.arange(1, 9, dtype=np.float32)
    assert not check(lambda x: np.floor(x) + np.float32(0.01), np.floor, (x,)).ok


def test_changes_to_arguments_are_compared_and_stay_private():
    def fill(part):
        return lambda x, out: out.__setitem__(part, x[part])

    x, out = np.arange(1.0, 5.0), np.zeros(4)
    whole, left, right = fill(np.s_[:]), fill(np.s_[:2]), fill(np.s_[2:])
    assert check(whole, whole, (x,), {"out": out}).ok
    assert "kwargs['out'][0] is 0.0, not 1.0" in check(right, left, (x,), {"out": out}).reason
    assert "args[0][0]" in check(lambda x: np.negative(x, out=x), np.negative, (x,)).reason
    assert not out.any() and x[0] == 1


def test_failures():
    assert check(lambda: 1 / 0, lambda: 1, ()).reason == "ZeroDivisionError: division by zero"
    with pytest.raises(TuneError, match="reference failed with ZeroDivisionError"):
        check(lambda: 1, lambda: 1 / 0, ())


def test_a_large_output_is_compared_whole_in_little_memory():
    expected = normal(2000, 2000).T
    got = np.nextafter(expected, np.float32(9))
    got[1999, 1998] += 1
    tracemalloc.start()
    verdict = compare(got, expected, "y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict.reason.startswith("y[1999, 1998]") and "(1 of 4000000" in verdict.reason
    assert peak < expected.nbytes / 4


def backwards(x):
    return np.ascontiguousarray(x[:, ::-1]).sum(axis=1)


def rows_that_sum_to_nearly_one():
    x = np.abs(normal(400, 100))
    return x / x.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s >= 1,
        lambda s: s.astype(np.int32),
        lambda s: np.floor(s),
        lambda s: s.reshape(-1, 2).argmin(axis=1),
        lambda s: int((s > 1).sum()),
        lambda s: np.sqrt(s - 1),
    ],
)
def test_a_step_may_fall_either_way_where_rounding_decides_it(step):
    x = rows_that_sum_to_nearly_one()
    verdict = check(lambda x: step(backwards(x)), lambda x: step(x.sum(axis=1)), (x,), None, 100)
    assert verdict.ok and verdict.largest_error > 0


def test_one_sensitive_element_excuses_no_other_and_no_larger_step():
    x = rows_that_sum_to_nearly_one()
    x[7] *= 1.5

    def off_by(row, amount):
        def run(x):
            whole = backwards(x).astype(np.int32)
            whole[row] += amount
            return whole

        return check(run, lambda x: x.sum(axis=1).astype(np.int32), (x,), None, 100).ok

    assert off_by(7, 0)
    assert not off_by(7, -1)
    assert not off_by(8, 2)


def test_a_stand_in_that_disagrees_with_the_reference_excuses_nothing():
    def stand_in(jitter, x):
        return (jitter or np.asarray)(x + 5.0).astype(int)

    assert not check(lambda x: x + 5, lambda x: x + 0, (np.arange(4),), None, 1, stand_in).ok
