"""The passes and the CPU's schedules take a liberty only where the domain gives what it needs."""

import numpy as np
import pytest

import tunewright as tw
from tests.ir.test_running_maximum import arguments, normalised_first
from tunewright.ir.contracts import Contract, Domain, Need, Optimisation, provide
from tunewright.ir.domains import domain_of
from tunewright.ir.dtypes import DTYPES, FLOAT32
from tunewright.ir.liberties import REGROUPING, allows
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.ir.passes.block_reductions import blockable_reductions
from tunewright.ir.passes.running_maximum import weighted_sums


@pytest.fixture
def withdraw(monkeypatch, empty_cache):
    return lambda *key: monkeypatch.delitem(domain_of(FLOAT32).provisions, key)


def test_only_a_required_need_blocks_and_a_bound_does_not_meet_an_exact_one():
    domain = Domain("toys", provide("join", [Contract.ASSOCIATIVE], "assumed", "nearly"))
    associative, commutative = Need(None, Contract.ASSOCIATIVE), Need(None, Contract.COMMUTATIVE)
    for need, applies, text in [
        (associative, True, "associative on toys, nearly (required; assumed)"),
        (associative._replace(exactly=True), False, "toys, exactly (required; not met)"),
        (commutative, False, "commutative on toys (required; not met)"),
        (commutative._replace(severity="advisory"), True, "on toys (advisory; not met)"),
    ]:
        trick = Optimisation("trick", (need,))
        (obligation,) = trick.obligations(domain, "join")
        assert trick.applies(domain, "join") == applies != obligation.blocks
        assert str(obligation).startswith("trick: join is") and str(obligation).endswith(text)


def test_each_of_the_tables_reductions_may_be_regrouped():
    for dtype in DTYPES:
        for name in {each.combine for each in REDUCTIONS.values()}:
            assert allows(REGROUPING, dtype, name) == (dtype.kind in POINTWISE[name].kinds), name


def squares(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i] * x[i] + 1


def norm(x, out):
    for i in tw.grid(1):
        out[i] = np.sum(x[:] * x[:])


def total(x, out):
    for i in tw.tiles(out.shape[0]):
        gathered = tw.zeros((i,), np.float32)
        for k in range(x.shape[0]):
            gathered += x[k]
        out[i] = gathered


def tally(x, out):
    for i in tw.tiles(x.shape[0]):
        tw.atomic_add(out, 0, x[i])


@pytest.mark.parametrize(
    ("function", "sign", "op", "contract"),
    [
        (squares, "fma(", "fma", Contract.KEEPS_PRECISION),
        (norm, "dot(", "multiply", Contract.KEEPS_PRECISION),
        (total, "reduce.add(", "add", Contract.ASSOCIATIVE),
        (tally, "reduce.add(", "add", Contract.COMMUTATIVE),
    ],
)
def test_a_kernel_keeps_its_form_without_the_contract(withdraw, function, sign, op, contract):
    x, out = np.ones((2, 99), np.float32)
    assert sign in tw.kernel(function).compile(x, out).ir
    withdraw(op, contract)
    assert sign not in tw.kernel(function).compile(x, out).ir


@pytest.mark.parametrize(
    ("opportunities", "op", "contract"),
    [
        (blockable_reductions, "add", Contract.IDENTITY),
        (weighted_sums, "multiply", Contract.DISTRIBUTIVE),
    ],
)
def test_a_pass_finds_nothing_to_do_without_the_contract(withdraw, opportunities, op, contract):
    plan = tw.jit(normalised_first).plan(*arguments(np.float32))
    assert "running maximum" in {each.source for each in plan.obligations}
    definition = plan.kernels[0]._choices.kernel.definition
    assert opportunities(definition)
    withdraw(op, contract)
    assert not opportunities(definition)
