import itertools

import pytest
import torch

import tunewright as tw
from tunewright.integrations.pytorch import many_sizes


def normalised(x):
    return (x * 2).softmax(-1)


def is_compiled(function, rows):
    x = torch.randn(rows, 8)
    with tw.pytorch.plans() as plans:
        torch.testing.assert_close(function(x), normalised(x))
    (plan,) = plans
    assert bool(plan.kernels) != bool(plan.fallbacks)
    return bool(plan.kernels)


@pytest.mark.parametrize("mode", ["auto", "cache-only"])
def test_after_many_sizes_a_new_one_is_planned_when_it_has_paid(monkeypatch, mode):
    monkeypatch.setattr(many_sizes, "_ALWAYS_PLANNED", 3)
    monkeypatch.setattr(many_sizes, "perf_counter", itertools.count().__next__)
    function = torch.compile(normalised, backend="tunewright", dynamic=True)
    with tw.settings(tune=mode):
        seen = [is_compiled(function, rows) for rows in (20, 21, 22, 23, 20, 23, 23)]
    assert seen == [True, True, True, mode != "auto", True, True, True]
