"""Windows of a matrix, taken out and added back."""

import numpy as np
import pytest

from tunewright.exact.padic.skip.moves import Window, add_multiples, quotients
from tunewright.exact.padic.storage import Modulus

MODULI = [
    Modulus(2, 15),
    Modulus(3, 9),
    Modulus(2, 16),
    Modulus(2, 31),
    Modulus(3, 19),
    Modulus(2, 32),
    Modulus(2, 63),
    Modulus(3, 39),
]
ROWS, WIDTH = np.array([0, 2]), 300
every_width = pytest.mark.parametrize(
    "columns", [np.arange(WIDTH), np.arange(1, WIDTH, 3)], ids=len
)


def near_the_ends(limit):
    values = np.random.default_rng(0).integers(0, limit - 1, (3, WIDTH), endpoint=True)
    values[:, :8] = [n % limit for n in (0, -1, -2, 1, limit // 2, limit // 2 + 1, -3, -4)]
    return values


@every_width
@pytest.mark.parametrize("modulus", MODULI, ids=str)
@pytest.mark.parametrize("floor", [0, 2])
def test_quotients_lie_within_every_smaller_modulus(modulus, floor, columns):
    p, precision = modulus
    wanted = near_the_ends(p ** (precision - floor))
    moduli = [p**digits for digits in range(1, precision - floor + 1)]
    windows = [Window(ROWS, columns, floor)] * len(moduli)
    found = quotients(wanted * p**floor, windows, moduli, modulus)
    for taken, own in zip(found, moduli, strict=True):
        assert abs(taken.astype(object)).max() < own
        assert not ((taken.astype(object) - wanted[np.ix_(ROWS, columns)]) % own).any()


@every_width
@pytest.mark.parametrize("modulus", MODULI, ids=str)
def test_sums_wrap_at_the_modulus(modulus, columns):
    place, result = np.ix_(ROWS, columns), near_the_ends(modulus.value)
    found, wanted = near_the_ends(modulus.value // modulus.p)[place].copy(), result.astype(object)
    wanted[place] += found.astype(object) * modulus.p
    add_multiples(found, Window(ROWS, columns, 1), modulus, result)
    assert result.tolist() == (wanted % modulus.value).tolist()
