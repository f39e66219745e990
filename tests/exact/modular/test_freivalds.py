import numpy as np
import pytest

import tunewright as tw
from tunewright.exact import matmul_mod
from tunewright.exact.modular.choosing import Chooser
from tunewright.exact.modular.freivalds import check_product, vector_count

rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("modulus", "error"), [(2, 1), (6, 3), (2**63, 2**62), (3**39, 3**38), (2**61 - 1, 1)]
)
def test_the_error_that_hides_best_is_found(modulus, error):
    a, b = rng.integers(0, modulus, (2, 1, 24, 24))
    result = matmul_mod(a, b, modulus, check=True)
    result[0, 5, 7] = (int(result[0, 5, 7]) + error) % modulus
    for _ in range(30):  # One vector would miss it up to half of the time.
        with pytest.raises(tw.Error, match="Freivalds' check in row 5"):
            check_product(a, b, result, modulus)


def test_the_vectors_follow_the_least_factor():
    for modulus, least in [(2, 2), (3 * 2**60, 2), (35, 5), (1031 * 1033, 1031), (1021, 1021)]:
        assert least ** vector_count(modulus) >= 2**40
    assert vector_count(2**61 - 1) == 1


@pytest.mark.parametrize("error", [1, 1021])
def test_a_call_checks_its_own_result(error, monkeypatch):
    honest = Chooser.multiply

    def faulty(self, a, b, strategy=None):
        result = honest(self, a, b, strategy)
        result[0, 0, 0] += error * (strategy is None)
        return result

    monkeypatch.setattr(Chooser, "multiply", faulty)
    with pytest.raises(tw.Error, match="row 0"):
        matmul_mod(*rng.integers(0, 1021, (2, 24, 24)), 1021, check=True)
