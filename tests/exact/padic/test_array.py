"""Arrays as values: their shapes, their independence, and the errors for bad input."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

import tunewright as tw
from tunewright.exact import Padic, matmul

RING = Padic(5, precision=4)
both_widths = pytest.mark.parametrize("ring", [RING, Padic(5, 40)], ids=repr)


@both_widths
@pytest.mark.parametrize(
    "values",
    [
        [-1, 2**63, -(10**40), True],
        np.array([-128, 127], np.int8),
        np.array([2**64 - 1], np.uint64),
        np.array([[-(2**63)], [626]], ">i8"),
        np.int16(-3),
        [],
    ],
)
def test_integers_are_reduced(ring, values):
    expected = np.array(np.asarray(values).astype(object) % ring.modulus, object)
    assert ring.array(values).residues.tolist() == expected.tolist()


@both_widths
@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[1],
        lambda x: x[1, 2, 3],
        lambda x: x[..., ::-2, None],
        lambda x: x[[1, 0], :, [0, 3]],
        lambda x: x[np.arange(24).reshape(2, 3, 4) % 5 == 0],
        lambda x: x[:, :0],
        lambda x: x.T.reshape(4, -1),
        lambda x: x.transpose(1, 0, 2),
    ],
)
def test_elements_move_as_in_numpy_with_their_precision(ring, move):
    values = np.arange(24).reshape(2, 3, 4) * 26
    known = values % 3 + 2
    moved = move(ring.array(values, precision=known))
    assert moved.shape == np.shape(move(values))
    assert np.array_equal((moved + 0).residues, move(values % 5**known))
    assert np.array_equal(moved.precision, move(known))
    assert moved.digits().shape == (*moved.shape, ring.precision)


@both_widths
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_sums(ring, axis):
    values = -np.arange(24).reshape(2, 3, 4)
    for keepdims in False, True:
        expected = values.astype(object).sum(axis, keepdims=keepdims) % ring.modulus
        assert np.array_equal(ring.array(values).sum(axis, keepdims).residues, expected)
    assert ring.array(np.zeros((2, 0), int)).sum(1).residues.tolist() == [0, 0]


@both_widths
def test_nothing_that_happens_later_changes_a_value(ring):
    source, known = np.array([1, 2, 3]), np.array([4, 4, 2], np.int32)
    a = ring.array(source, precision=known)
    waiting, same = a * a + source, a
    source[:], known[:] = 0, 0
    a.valuation()[:] = a.precision[:] = 9
    with pytest.raises(ValueError, match="read-only"):
        a.residues[0] = 7
    with pytest.raises(TypeError, match="assignment"):
        a[0] = 7
    a += 1
    assert (waiting.residues.tolist(), same.residues.tolist()) == ([2, 6, 12], [1, 2, 3])
    assert (same.valuation().tolist(), same.precision.tolist()) == ([0, 0, 0], [4, 4, 2])


@both_widths
def test_pickle_and_repr_keep_the_precision(ring):
    a = ring.array([50, -25]) / ring.array([5, 1])
    for copy in pickle.loads(pickle.dumps(a)), eval(repr(a)):
        assert (copy.ring, copy.residues.tolist()) == (ring, a.residues.tolist())
        assert copy.precision.tolist() == [ring.precision - 1, ring.precision]


def test_numpy_operands_on_either_side():
    a = RING.array([1, 2])
    assert (np.array([[1], [2]]) - a).residues.tolist() == [[0, 624], [1, 0]]
    assert (np.int8(3) * a == [3, 631]).all()
    assert int(np.array([3, 4]) @ a) == int(a.dot([3, 4])) == 11
    assert a != "text"


def test_equality_is_in_the_digits_that_both_know():
    assert (RING.array(7, precision=2) == [7, 32, 12]).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Padic(6, 4), ValueError, "must be prime, and 6 is composite"),
        (lambda: Padic(3215031751, 1), ValueError, "composite"),
        (lambda: Padic(1, 4), ValueError, "must be prime"),
        (lambda: Padic(-5, 4), ValueError, "must be prime"),
        (lambda: Padic(5.0, 4), TypeError, "p must be an integer"),
        (lambda: Padic(5, 0), ValueError, "at least 1"),
        (lambda: Padic(5, 10**400), ValueError, "at most 65536 bits"),
        (lambda: RING.array([1.0]), TypeError, "must hold integers, not float"),
        (lambda: RING.array([Fraction(1, 2), 0.5]), TypeError, "not float"),
        (lambda: RING.array(["1"]), TypeError, "must hold integers"),
        (lambda: RING.array([1]) * 0.5, TypeError, "not float"),
        (lambda: np.ones(1) + RING.array([1]), TypeError, "not float"),
        (lambda: RING.array([1]) ** 0.5, TypeError, "exponent must be an integer"),
        (lambda: RING.array(1, precision=-1), ValueError, "negative"),
        (lambda: RING.array(Fraction(1, 10)), ValueError, "1/10 is not a 5-adic integer"),
        (lambda: RING.array(1) + Padic(5, 3).array(1), ValueError, "cannot be mixed"),
        (lambda: RING.array(1) == Padic(7, 4).array(1), ValueError, "cannot be mixed"),
        (lambda: RING.array([1]) @ Padic(7, 4).array([1]), ValueError, "cannot be mixed"),
        (lambda: RING.array([1, 2]) + [1, 2, 3], ValueError, "broadcast"),  # noqa: RUF005
        (lambda: RING.array([1, 2]) / [1, 625], ZeroDivisionError, r"index \(1,\) is zero at the"),
        (lambda: RING.array(0) / 0, ZeroDivisionError, "zero at the working precision"),
        (lambda: 25 / RING.array(25, precision=2), ZeroDivisionError, "zero"),
        (lambda: RING.array([5, 1]) / 5, ValueError, r"index \(1,\) is not a 5-adic integer"),
        (lambda: RING.array(5) ** -1, ValueError, "not a 5-adic integer"),
        (lambda: RING.array(0, precision=1) / 25, ValueError, "may not be a 5-adic integer"),
        (lambda: bool(RING.array([1, 2])), ValueError, "ambiguous"),
        (lambda: np.asarray(RING.array([1])), TypeError, "residues"),
        (lambda: RING.array([1, 2]) @ [[1]], ValueError, "inner dimension"),
        (lambda: RING.array(1) @ [1], ValueError, "single numbers"),
        (lambda: matmul([[1]], [[1]]), TypeError, "takes p-adic arrays"),
        (lambda: matmul(RING.array([1]), [1], strategy="fast"), tw.ConfigError, "choose from"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@both_widths
def test_a_list_of_arrays_is_stacked_with_its_precision(ring):
    x = ring.array([[50, 75], [-25, 0]]) / ring.array([25, 5])
    for stacked in (ring.array(list(x)), ring.array([list(row) for row in x])):
        assert stacked.residues.tolist() == x.residues.tolist()
        assert stacked.precision.tolist() == x.precision.tolist()
    mixed = ring.array([-1, x[0, 0]])
    assert mixed.residues.tolist() == [ring.modulus - 1, 2]
    assert mixed.precision.tolist() == [ring.precision, ring.precision - 2]
    with pytest.raises(ValueError, match="cannot be mixed"):
        ring.array([x[0, 0], Padic(7, 2).array(1)])
    with pytest.raises(ValueError, match="must have one shape"):
        ring.array([x, x[0]])


def test_a_precision_of_another_shape():
    with pytest.raises(ValueError, match=r"precision of shape \(3,\) does not fit .* \(2,\)"):
        RING.array([1, 2], precision=[1, 2, 3])


def test_only_a_zero_has_the_norm_zero():
    assert (Padic(2, 2000).array([2**1500, 0]).norm() > 0).tolist() == [True, False]


def test_very_long_numbers_can_be_shown():
    ring = Padic(2, 30000)
    x = ring.array([-1, 3])
    assert eval(repr(x)).residues.tolist() == x.residues.tolist()
    with pytest.raises(ValueError, match="20001 bits is not a 2-adic integer"):
        ring.array(Fraction(2**20000 + 1, 2))
    with pytest.raises(ValueError, match="20001 bits is composite"):
        Padic(2**20000, 1)
