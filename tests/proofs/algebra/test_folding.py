"""The builder is offered every small pattern, and whatever it simplifies is proved."""

import itertools

import numpy as np
import pytest

from tests.proofs.algebra.reach import every_result_reached
from tunewright.ir import folding
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, DTYPES, FLOAT32, INT32
from tunewright.ir.nodes import Value
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.claims import prove_equal
from tunewright.proofs.algebra.trials import edge_values


def variable(name, dtype):
    return Value("scalar", (), dtype, attribute=name)


def constant(number, dtype):
    return Value("constant", (), dtype, attribute=dtype.type(number))


def applications(dtype, pairs):
    for op in (op for op in POINTWISE.values() if dtype.kind in op.kinds):
        thirds = (variable("c", BOOL), constant(0, BOOL), constant(1, BOOL))
        rows = {1: {pair[:1] for pair in pairs}, 2: pairs}.get(op.arity)
        if op.name == "where":
            rows = [(third, *pair) for third in thirds for pair in pairs]
        for row in rows or [(*pair, pair[0]) for pair in pairs]:
            yield Value(op.name, row, op.result_dtype([value.dtype for value in row]))


def patterns(dtype):
    """Each op beside each edge value, on equal operands and on constants; casts; ops of ops."""
    x, y, one = variable("x", dtype), variable("y", dtype), constant(1, dtype)
    edges = [constant(number, dtype) for number in edge_values(dtype)]
    yield from applications(dtype, [(x, x), (x, y), *itertools.product([x], edges)])
    yield from (v for v in applications(dtype, [(edge, x) for edge in edges]) if v.operands[1:])
    for first in DTYPES:
        yield Value("cast", (one,), first)
        yield (once := Value("cast", (x,), first))
        yield from (Value("cast", (once,), second) for second in DTYPES if first != dtype != second)
        yield Value("cast", (once,), dtype)
    yield Value("broadcast", (x,), dtype)
    if dtype in (BOOL, INT32, FLOAT32):
        known = applications(dtype, [(edges[1], edges[-2]), (edges[0], edges[-2])])
        yield from (value for value in known if POINTWISE[value.op].cost < 18)
        for inner in applications(dtype, [(x, y), (x, edges[-2])]):
            if POINTWISE[inner.op].cost <= 2 and inner.dtype == dtype:
                yield from applications(dtype, [(inner, y), (inner, edges[-2])])


def simplified(dtype):
    build = Builder("folding")
    offered = ((before, build.add(before)) for before in patterns(dtype))
    return [(a, b) for a, b in offered if (a.op, a.operands) != (b.op, b.operands)]


def failures(pairs):
    findings = ((before, prove_equal(before, after)) for before, after in pairs)
    return [f"{a.op}: {finding}" for a, finding in findings if finding.status != "proved"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_simplification_keeps_every_bit(dtype):
    pairs = simplified(dtype)
    assert pairs
    assert not failures(pairs)


def test_the_patterns_reach_every_rule():
    pairs = simplified(INT32)
    with every_result_reached(folding.fold):
        for before, _ in pairs:
            folding.fold(before, Builder("folding").constant)


def test_a_rule_that_no_pattern_reaches_is_noticed():
    with pytest.raises(AssertionError, match="return right"), every_result_reached(folding.fold):
        folding.fold(variable("x", INT32), constant)


@pytest.mark.parametrize(("op", "number"), [("remainder", 1), ("bitwise_and", -2), ("maximum", 0)])
def test_a_planted_identity_is_refuted(monkeypatch, op, number):
    monkeypatch.setitem(folding._INTEGER_IDENTITIES, op, number)
    x, dtype = variable("x", np.dtype(np.int8)), np.dtype(np.int8)
    before = Value(op, (x, constant(number, dtype)), dtype)
    (failure,) = failures([(before, Builder("folding").add(before))])
    assert failure.startswith(f"{op}: refuted at x = ")
