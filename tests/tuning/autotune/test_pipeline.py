"""Choices inside a pipeline are made together, and hold only there."""

import numpy as np
import pytest

import tunewright as tw


@pytest.fixture
def stages(world):
    """Alone, "rows" wins both stages. Together, the two "columns" are quicker."""

    def on_columns(x):
        world.now += 0 if x.flags.f_contiguous else 50 * 10**6
        return x + 1

    produce = world.autotune(
        {
            "rows": world.costing("make rows", 10, np.ascontiguousarray),
            "columns": world.costing("make columns", 15, np.asfortranarray),
            "wrong": world.costing("make wrong", 1),
        },
        "produce",
    )
    consume = world.autotune(
        {
            "rows": world.costing("use rows", 30, lambda x: x + 1),
            "columns": world.costing("use columns", 5, on_columns),
        },
        "consume",
        key=lambda x: 0,
    )
    return produce, consume, lambda x: consume(produce(x))


def test_inner_choices_are_picked_together_and_apply_only_within(world, stages):
    produce, _, both = stages
    x, before = np.ones((3, 4)), tw.stats().tunings
    record = world.autotune({"both": both}).tune(x)
    assert record.winner.details["inner"] == {"produce": "columns", "consume": "columns"}
    assert [each.status for each in record.benchmarks].count("wrong") == 2
    assert tw.stats().tunings == before + 1

    world.calls.clear()
    with tw.settings(tune="cache-only"):
        assert (world.autotune({"both": both})(x) == 2).all()
    assert world.calls == {"make columns": 1, "use columns": 1}
    produce(x)
    assert world.served(x) == ["make columns", "make rows"]


def test_a_pipeline_competes_with_plain_candidates(world, stages):
    f = world.autotune({"fused": world.costing("fused", 25, lambda x: x + 1), "both": stages[2]})
    assert f.tune(np.ones((3, 4)), budget=5).selected == "both[consume=columns, produce=columns]"
    f.clear()
    assert f.tune(np.ones((3, 4))).source == "cache"


def test_one_operation_gets_a_choice_for_each_size(world):
    def linear(x):
        world.now += len(x) * 10**5
        return -x

    inner = world.autotune({"flat": world.costing("flat", 10), "linear": linear}, "inner")
    record = world.autotune(lambda x: inner(inner(x)[:2])).tune(np.ones(1000))
    assert record.winner.details["inner"] == {"inner": "flat", "inner#2": "linear"}
