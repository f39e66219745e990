"""Whose kernel runs a convolution. Races are timed by a clock that the tests wind."""

import pytest
import torch
from torch import nn

import tunewright as tw
from tests.integrations.pytorch.compiling import compiled
from tunewright.integrations.pytorch import contests
from tunewright.integrations.pytorch.contests import Contest
from tunewright.runtime.measuring import usage
from tunewright.tuning import Tuner, TuningRecord


@pytest.fixture(autouse=True)
def own_records(tmp_path):
    with tw.settings(cache_dir=tmp_path), torch.no_grad():
        yield


def slow_down(monkeypatch, loser):
    candidates, spent = Contest._candidates, [0]

    def charged(candidate):
        def prepare():
            run, cost = candidate.prepare(), 90_000_000 if candidate.name == loser else 10_000_000
            return lambda *tensors: spent.append(cost) or run(*tensors)

        return candidate._replace(prepare=prepare)

    monkeypatch.setattr(Contest, "_candidates", lambda self: list(map(charged, candidates(self))))
    tuner = Tuner("convolution", clock=lambda: spent.append(5_000_000) or sum(spent))
    monkeypatch.setattr(contests, "_TUNER", tuner)


def plan_of(function, model, x):
    with tw.pytorch.plans() as plans:
        torch.testing.assert_close(function(x), model(x))
    return plans[0]


def outcomes(plan):
    return [(race.selected, race.source) for race in plan.convolutions], len(plan.fallbacks)


def twice_the_same():
    layers = (nn.Conv1d(8, 8, 3, padding=1) for _ in range(2))
    return nn.Sequential(next(layers), nn.ReLU(), next(layers)), torch.randn(1, 8, 30)


@pytest.mark.parametrize(("is_native", "chosen"), [(True, "pytorch"), (False, "tunewright")])
def test_a_rule_chooses_until_tuning_is_due(monkeypatch, is_native, chosen):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native})
    weight = torch.randint(-3, 4, (4, 3, 3)).bfloat16()

    def model(x):
        return torch.conv1d(x, weight) + 1

    x = torch.randint(-3, 4, (1, 3, 30)).bfloat16()
    with tw.settings(tune="auto"):
        plan = plan_of(compiled(model), model, x)
    assert outcomes(plan) == ([(chosen, "declared")], is_native)
    assert f"{chosen} (by rule: " in str(plan)
    assert outcomes(plan_of(compiled(model, "cpu"), model, x)) == ([], 0)


def test_a_race_cuts_the_graph_and_its_outcome_is_stored(monkeypatch):
    slow_down(monkeypatch, "tunewright")
    model, x = twice_the_same()
    ours = compiled(model)
    with tw.settings(tune="auto", budget=0.1):
        for _ in range(2):
            assert outcomes(plan_of(ours, model, x)) == ([("tunewright", "declared")], 0)
        monkeypatch.setattr(usage, "WORTH_TUNING", 1e-6)
        state = torch.get_rng_state()
        plan = plan_of(ours, model, x)
    assert torch.equal(state, torch.get_rng_state())
    assert outcomes(plan) == ([("pytorch", "measured")], 2)
    (race,) = plan.convolutions
    assert isinstance(race, TuningRecord)
    assert [each.status for each in race.benchmarks] == ["ok", "ok"]
    assert "pytorch (raced: tunewright " in str(plan)

    for mode, expected in {
        "cache-only": ([("pytorch", "cache")], 2),
        "off": ([("tunewright", "declared")], 0),
    }.items():
        torch._dynamo.reset()
        with tw.settings(tune=mode):
            assert outcomes(plan_of(compiled(model), model, x)) == expected


def test_explore_races_at_once_and_may_overturn_the_rule(monkeypatch):
    slow_down(monkeypatch, "pytorch")
    monkeypatch.setattr(Contest, "_by_rule", lambda self: ("pytorch", "a poor rule"))
    model, x = twice_the_same()
    with tw.settings(tune="explore", budget=0.1):
        assert outcomes(plan_of(compiled(model), model, x)) == ([("tunewright", "measured")], 0)
