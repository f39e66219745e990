import numpy as np
import pytest

import tunewright as tw
from tunewright.exact import matmul_mod
from tunewright.exact.modular import choosing

A, B = np.random.default_rng(0).integers(0, 1021, (2, 24, 24))


def stored_choice():
    chooser = choosing.chooser_for(*(choosing.Operand(x[None], 510) for x in (A, B)), 1021)
    return choosing._tuner.latest(chooser._key, **chooser._place)


@pytest.mark.parametrize(
    ("mode", "first", "later"),
    [
        ("off", False, False),
        ("cache-only", False, False),
        ("auto", False, True),
        ("explore", True, True),
    ],
)
def test_the_modes(mode, first, later, empty_cache, monkeypatch):
    monkeypatch.setattr(choosing, "_WORTH_TUNING", 1e-9)
    with tw.settings(tune=mode, budget=0.05):
        for measured in (first, first, later):
            assert (matmul_mod(A, B, 1021) == A @ B % 1021).all()
            assert (stored_choice() is not None) == measured


def test_a_stored_choice_is_followed_unless_tuning_is_off(empty_cache):
    default = matmul_mod.plan(A, B, 1021).strategy
    record = matmul_mod.tune(A, B, 1021, budget=30)
    assert (record.source, record.declared) == ("measured", default)
    assert {each.status for each in record.benchmarks} == {"ok"}
    other = next(name for name in record.ranking() if name != default)
    choosing._tuner.keep(record._replace(selected=other))
    choosing._tuner.clear()
    with tw.settings(tune="cache-only"):
        assert matmul_mod.plan(A, B, 1021).strategy == other
        assert matmul_mod.tune(A, B, 1019).source == "cache"
    assert matmul_mod.plan(A, B, 1021).strategy == default


def test_the_cost_model_follows_shape_and_magnitude():
    def strategy(rows, columns, largest):
        a, b = np.full((rows, 1024), largest), np.full((1024, columns), largest)
        return matmul_mod.plan(a, b, 2**62).strategy

    assert strategy(512, 1, 2**61) == strategy(1, 512, 2**61) == "direct"
    assert strategy(512, 512, 2**61).endswith(("primes", "limbs"))
    assert strategy(512, 512, 9).endswith("centred")
