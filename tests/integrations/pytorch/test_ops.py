"""Every mapped op against eager. `FULL_SWEEP=1` runs each call in every dtype and style."""

import os
from itertools import count, product

import pytest

import tunewright as tw
from tests.integrations.pytorch import sweep
from tests.integrations.pytorch.cases import CASES
from tunewright.integrations.pytorch.decompositions import decompositions
from tunewright.integrations.pytorch.ops import LOWERINGS

IS_FULL = os.environ.get("FULL_SWEEP") == "1"
OPS = list(CASES)


def has_tests_of_its_own(op):
    words = "convolution", "pool", "multi_head", "encoder_layer"
    return any(word in op.name() for word in words) or op.name().endswith("dropout")


def test_every_op_has_cases():
    mapped = {op for op in (*LOWERINGS, *decompositions()) if not has_tests_of_its_own(op)}
    assert sorted(map(str, mapped ^ set(CASES))) == []


def sample(op, dtypes):
    """Every call of the row and every dtype at least once, with the styles in turn.

    Gives the calls that eager takes, and those that it refuses.
    """
    rows = {key: CASES[op](sweep.Tensors(*key)) for key in product(dtypes, sweep.STYLES)}
    if IS_FULL:
        chosen = [each for row in rows.values() for each in row]
    else:
        turns, chosen = count(OPS.index(op)), []
        for dtype, turn in zip(dtypes, turns, strict=False):
            row = rows[dtype, sweep.STYLES[turn % 3]]
            chosen += row[turn % len(row) :][:1] if row else []
        chosen += _each_call_once(op, rows, dtypes, turns)
    refused = [each for each in chosen if sweep.is_refused(op, each)]
    return [each for each in chosen if id(each) not in map(id, refused)], refused


def _each_call_once(op, rows, dtypes, turns):
    """In a dtype that eager takes. The first has both its extremes and its gaps in float32."""
    usual = [rows[dtypes[0], style] for style in sweep.STYLES]
    chosen = [row[0] for row in usual[1:]]
    for place, turn in zip(range(1, len(usual[0])), turns, strict=False):
        ordered = (*dtypes[turn % len(dtypes) :], *dtypes)
        calls = (each for d in ordered for each in rows[d, sweep.STYLES[turn % 3]][place:][:1])
        chosen.append(next((c for c in calls if not sweep.is_refused(op, c)), usual[0][place]))
    return chosen


@pytest.mark.parametrize("op", OPS, ids=str)
def test_op_agrees_with_eager(op):
    taken, refused = sample(op, sweep.DTYPES)
    sweep.assert_compiled_as_eager(op, taken, "interpreter")
    for each in refused if IS_FULL else refused[:2]:
        with pytest.raises(
            (RuntimeError, IndexError, OverflowError, ValueError, TypeError)
        ) as raised:
            sweep.compiled(*sweep.captured(op, [each]), "interpreter")
            pytest.fail(f"eager refuses {each}")
        assert not isinstance(raised.value, tw.Error)


@pytest.mark.parametrize("op", OPS if IS_FULL else OPS[::6], ids=str)
def test_op_agrees_with_eager_in_machine_code(op):
    taken, _ = sample(op, sweep.DTYPES)
    sweep.assert_compiled_as_eager(
        op, taken if IS_FULL else taken[:: max(len(taken) // 3, 1)], "cpu"
    )
