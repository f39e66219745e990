"""A contract is taken away, and the optimisation that needs it must go too."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.graph.planning.rewriting import rewrites
from tunewright.ir import liberties
from tunewright.ir.contracts import Contract, Optimisation
from tunewright.ir.domains import domain_of

F32, I32 = np.dtype(np.float32), np.dtype(np.int32)


def numbers(dtype, *shape):
    """Small and whole, so that every grouping gives the same sums."""
    return np.random.default_rng(0).integers(1, 4, shape).astype(dtype)


def histogram(x):
    counts = np.zeros(4, x.dtype)
    np.add.at(counts, x, x)
    return counts


def distances(x):
    apart = np.abs(x[:, None] - x[None]).sum(-1)
    return apart.max(0) + apart.min(1)


def peaks(x):
    return np.maximum.accumulate(np.sin(x) * np.exp(x))


def shared(x):
    y = x - 1
    return y[1:] * y[:-1]


# Each optimisation's name, a function that invites it, its argument, and a contract that it needs.
CASES = {
    "fusion": (lambda x: np.exp(x) + 1, (F32, 99), "exp", Contract.LOCAL),
    "recomputation": (shared, (F32, 999), "subtract", Contract.DETERMINISTIC),
    "split borders": (lambda x: np.roll(x, 1, 0) - x, (F32, 600, 600), "subtract", Contract.LOCAL),
    "regrouped reduction": (lambda x: x.sum(0), (F32, 99, 5), "add", Contract.ASSOCIATIVE),
    "narrow sum": (lambda x: (x > 1).sum(), (I32, 999), "add", Contract.EXACT),
    "written-out reduction": (distances, (F32, 1100, 2), "add", Contract.DETERMINISTIC),
    "symmetric product": (lambda x: x @ x.T, (F32, 800, 512), "multiply", Contract.COMMUTATIVE),
    "scatter through tables": (histogram, (I32, 1 << 20), "add", Contract.COMMUTATIVE),
    "fused multiply-add": (lambda x: x * x + 1, (F32, 99), "fma", Contract.KEEPS_PRECISION),
    "sum of products": (lambda x: (x * x).sum(), (F32, 99), "multiply", Contract.KEEPS_PRECISION),
    "division by a power of two": (lambda x: x / 4, (F32, 99), "divide", Contract.KEEPS_PRECISION),
    "small power": (lambda x: x**3, (I32, 99), "multiply", Contract.ASSOCIATIVE),
    "reduction of a reshape": (
        lambda x: x.T.reshape(-1).max(),
        (I32, 9, 11),
        "maximum",
        Contract.COMMUTATIVE,
    ),
    "scan in lanes": (peaks, (F32, 999), "maximum", Contract.ASSOCIATIVE),
}


def code(plan):
    return [kernel.compile().source for kernel in plan.kernels]


def sources(plan, blocked):
    return {each.source for each in plan.obligations if each.blocks == blocked}


@pytest.mark.parametrize("name", CASES)
def test_a_missing_contract_blocks_the_optimisation(name, monkeypatch, tmp_path):
    function, argument, op, contract = CASES[name]
    x = numbers(*argument)
    with tw.settings(cache_dir=tmp_path / "with"):
        plan = tw.jit(function, strict=True).plan(x)
        optimised = code(plan)
    assert name in sources(plan, blocked=False) - sources(plan, blocked=True)

    monkeypatch.delitem(domain_of(x.dtype).provisions, (op, contract))
    with tw.settings(cache_dir=tmp_path / "without"):
        compiled = tw.jit(function, strict=True)
        plan = compiled.plan(x)
        assert code(plan) != optimised
        np.testing.assert_allclose(compiled(x), function(x), rtol=1e-5)
    assert f"blocked: {name} needs that {op} {contract.value} on " in str(plan)


def test_without_associativity_a_long_sum_is_taken_term_by_term(monkeypatch):
    x = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
    plan = tw.jit(np.sum).plan(x)
    assert len(plan.kernels) == 2 and "reduction in chunks" in sources(plan, blocked=False)
    monkeypatch.delitem(domain_of(F32).provisions, ("add", Contract.ASSOCIATIVE))
    assert tw.jit(np.sum, strict=True)(x) == x.cumsum()[-1]


def test_obligations_have_a_source_a_severity_and_evidence():
    def listed(dtype):
        plan = tw.jit(lambda x: x.sum(1)).plan(numbers(dtype, 9, 99))
        return {o.claim: (o.source, o.severity, o.evidence) for o in plan.obligations}, str(plan)

    source, (floats, text) = "regrouped reduction", listed(F32)
    assert floats == {
        "add is associative on floats, up to rounding": (source, "required", "tested"),
        "add is commutative on floats": (source, "required", "proved"),
        "add has an identity on floats": (source, "required", "proved"),
        "add is exact on floats": (source, "advisory", None),
    }
    assert f"obligations: 1 tested, 2 proved, for {source}" in text and "blocked" not in text
    assert f"advisory: {source} cannot promise that add is exact on floats" in text
    integers, text = listed(np.int64)
    assert integers["add is associative on wrapping integers"] == (source, "required", "proved")
    assert "advisory" not in text


@pytest.mark.parametrize(("dtype", "evidence"), [(I32, "proved"), (F32, "tested")])
def test_a_rule_is_called_proved_only_where_it_keeps_every_bit(dtype, evidence):
    plan = tw.jit(lambda x: x**3).plan(numbers(dtype, 9))
    assert [o.evidence for o in plan.obligations if o.claim.startswith("the rule")] == [evidence]


@pytest.mark.parametrize(("dtype", "domain"), [(F32, "floats"), (I32, "wrapping integers")])
def test_the_valuation_skip_is_accepted_and_blocked(dtype, domain):
    x = numbers(dtype, 20, 20)
    compiled = tw.jit(lambda x: x @ x, strategy="padic-valuation-skip")
    np.testing.assert_array_equal(compiled(x), x @ x)
    plan = compiled.plan(x)
    assert plan.strategy == "heuristic-baseline"
    assert sources(plan, blocked=True) == {"padic-valuation-skip"}
    reason = f"blocked: padic-valuation-skip needs that multiply adds valuations on {domain}"
    assert reason in str(plan)


def test_every_optimisation_names_what_it_needs():
    named = [each for each in vars(liberties).values() if isinstance(each, Optimisation)]
    named += [each for rule in rewrites.RULES.values() for each in rule[:2] if each]
    for each in named:
        assert any(need.severity == "required" for need in each.needs), each.name
    # The ledger knows them by name.
    assert len({each.name for each in named}) == len(set(named))
