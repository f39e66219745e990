from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright.exact import integers
from tunewright.exact.integers import as_integers, checked_modulus, is_prime, residues

moduli = st.integers(2, 2**63) | st.sampled_from([2, 2**32, 2**63 - 1, 2**63])


@settings(deadline=None)
@given(st.lists(st.integers(-(2**65), 2**65) | st.integers()), moduli)
def test_python_integers_are_reduced(values, modulus):
    found = residues(values, modulus)
    assert found.dtype == np.int64
    assert found.tolist() == [value % modulus for value in values]


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "i8", ">u8"])
@pytest.mark.parametrize("modulus", [2, 1000, 2**63 - 1, 2**63])
def test_every_dtype_is_reduced_at_its_ends(dtype, modulus):
    values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    assert residues(np.array(values, dtype), modulus).tolist() == [v % modulus for v in values]


def test_a_list_that_numpy_would_round_stays_exact():
    assert as_integers([-1, 2**63 + 1], "a").tolist() == [-1, 2**63 + 1]


@pytest.mark.parametrize(
    "values",
    [np.ones(2), [1, 2.0], [2**70, 1.0], [Fraction(1, 2)], ["1"], [1j], None, np.ma.array([1])],
)
def test_other_things_are_refused_by_name(values):
    with pytest.raises(TypeError, match=r"^left "):
        as_integers(values, "left")


def test_the_modulus_is_checked():
    assert checked_modulus(np.uint64(2**63)) == 2**63
    for modulus in (1, 0, -7, 2**63 + 1, 10**5000):
        with pytest.raises(ValueError, match="from 2 to 2"):
            checked_modulus(modulus)
    for modulus in (7.0, "7", True, None, np.array([7]), np.array(7.0)):
        with pytest.raises(TypeError, match="must be an integer"):
            checked_modulus(modulus)


def test_primes_are_the_sieves():
    sieve = np.arange(20_000) > 1
    for n in range(2, 142):
        sieve[n * n :: n] = False
    assert [is_prime(n) for n in range(len(sieve))] == sieve.tolist()
    passing = [n for n in range(101, len(sieve), 2) if integers._is_lucas_probable_prime(n)]
    assert [n for n in passing if not sieve[n]] == [5459, 5777, 10877, 16109, 18971]
    assert len(passing) == sieve[101:].sum() + 5


def test_large_primes_and_strong_pseudoprimes():
    assert all(map(is_prime, [2**61 - 1, 2**63 - 25, 2**127 - 1, 2**255 - 19]))
    assert not any(map(is_prime, [-7, 3825123056546413051, 3317044064679887385961981]))
