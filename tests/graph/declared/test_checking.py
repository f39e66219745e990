"""A declared law is proved or tested before anything relies on it."""

import itertools
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import tunewright as tw


@tw.op(associative=True, commutative=True, identity=0)
def circle(a, b):
    return a + b + a * b


def evidence(op, dtype):
    return [each.evidence for each in op.check(dtype)]


@pytest.fixture
def without_solver(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)


def test_true_laws_are_proved():
    assert [str(each) for each in circle.check(np.int32)] == [
        f"declaration: circle {law} on int32 (required; proved)"
        for law in ("is associative", "is commutative", "has an identity")
    ]


def test_without_the_solver_they_are_only_tested(without_solver):
    assert evidence(tw.op(np.bitwise_xor, associative=True, identity=0), np.int32) == ["tested"] * 2
    with pytest.raises(tw.ContractError, match="false that subtract is commutative"):
        tw.op(np.subtract, commutative=True).check(np.int32)


def test_what_the_solver_has_no_meaning_for_is_only_tested():
    assert evidence(tw.op(np.hypot, commutative=True), np.float64) == ["tested"]


def test_a_false_law_comes_with_values_that_break_it():
    def mean(a, b):
        return (a + b) // 2

    with pytest.raises(tw.ContractError, match="false that mean is associative on int64") as caught:
        tw.op(mean, associative=True).check(np.int64)
    found = re.search(r"mean\(mean\((\S+), (\S+)\), (\S+)\) is (\S+),", str(caught.value))
    a, b, c, left = map(int, found.groups())
    assert left == mean(mean(a, b), c) != mean(a, mean(b, c))


def needle(a, b):
    return np.where(a == 123_456_789, a, a ^ b)


def test_the_solver_finds_what_no_trial_hits(request):
    with pytest.raises(tw.ContractError, match="123456789"):
        tw.op(needle, commutative=True).check(np.int64)
    request.getfixturevalue("without_solver")
    assert evidence(tw.op(needle, commutative=True), np.int64) == ["tested"]


def test_a_law_is_checked_for_each_dtype():
    plus = tw.op(np.add, associative=True)
    assert evidence(plus, np.int8) == ["proved"]
    with pytest.raises(tw.ContractError, match=r"on float32: .*declare approximate=True"):
        plus.reduce(np.ones(3, np.float32))


def test_approximate_forgives_rounding_and_nothing_else():
    laws = {"associative": True, "commutative": True, "approximate": True}
    regrouped, swapped = tw.op(np.add, **laws).check(np.float32)
    assert (regrouped.evidence, swapped.evidence) == ("tested", "proved")
    assert regrouped.claim.endswith("up to rounding")
    for dtype in (np.float32, np.int32):
        with pytest.raises(tw.ContractError, match="is associative"):
            tw.op(np.subtract, **laws).check(dtype)


@pytest.mark.parametrize(
    ("function", "identity", "message"),
    [
        (np.subtract, 0, r"has the identity 0 on int8: subtract\(0, 1\) is -1"),
        (np.maximum, -np.inf, "identity -inf of maximum is no int8"),
        (np.minimum, 1000, "identity 1000 of minimum is no int8"),
        (np.add, 0.5, "identity 0.5 of add is no int8"),
    ],
)
def test_a_false_identity(function, identity, message):
    with pytest.raises(tw.ContractError, match=message):
        tw.op(function, identity=identity).check(np.int8)


@pytest.mark.parametrize("strict", [False, True])
def test_a_false_law_is_raised_through_jit(strict):
    minus = tw.op(np.subtract, associative=True)
    with pytest.raises(tw.ContractError, match="subtract is associative"):
        tw.jit(lambda x: minus.reduce(x), strict=strict)(np.arange(9))


def test_laws_are_checked_again_when_what_the_op_reads_changes():
    weight = 1
    weighted = tw.op(lambda a, b: a + weight * b, associative=True)
    compiled, x = tw.jit(lambda x: weighted.reduce(x)), np.arange(5)
    assert compiled(x) == compiled(x) == weighted.reduce(x) == 10
    weight = 2
    for call in (compiled, weighted.reduce):
        with pytest.raises(tw.ContractError):
            call(x)


def test_an_op_is_elementwise_and_deterministic():
    calls = itertools.count()
    for function, message in [
        (lambda a, b: a + b.sum(), "not elementwise"),
        (lambda a, b: a @ b, "not elementwise"),
        (lambda a, b: a + next(calls), "not deterministic"),
    ]:
        with pytest.raises(tw.ContractError, match=message):
            tw.op(function).check(np.int64)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: tw.op(True), "give laws by keyword"),
        (lambda: tw.op(lambda a: a), "takes two operands"),
        (lambda: tw.op(np.negative), "takes two operands"),
        (lambda: tw.op(associative="yes"), "True or False"),
        (lambda: tw.op(identity="0"), "is a number"),
        (lambda: circle.reduce(["a", "b"]), "numbers and bools"),
        (lambda: tw.op(np.less).reduce([1, 2]), "gives bool for int64"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse()


def test_an_op_pickles_with_its_laws():
    assert pickle.loads(pickle.dumps(circle)) is circle
    copy = pickle.loads(pickle.dumps(tw.op(np.bitwise_or, identity=0)))
    assert copy.reduce(np.zeros(0, int)) == 0


def test_a_function_without_declared_ops_loads_no_solver():
    script = """
import sys, numpy as np, tunewright as tw
f, x = tw.jit(lambda x: (x / 4).sum(-1) ** 2), np.ones((9, 99))
f(x)
assert "proved" in str(f.plan(x))
print(*sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"z3", "tunewright.proofs", "tunewright.graph.declared"} & set(run.stdout.split())


def test_an_op_for_single_numbers_is_told_about_arrays():
    with pytest.raises(ValueError, match=r"given two arrays of int32.*np\.maximum"):
        tw.op(lambda a, b: max(a, b)).check(np.int32)


def test_masked_terms_are_not_reduced():
    masked = np.ma.array([1, 9], mask=[False, True])
    with pytest.raises(TypeError, match="circle cannot reduce a masked array"):
        circle.reduce(masked)
