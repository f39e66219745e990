"""Each of the planner's rewrite rules is applied to a pattern, and what it gives is proved."""

import itertools
import operator
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import z3

from tests.proofs.algebra.elements import elements
from tests.proofs.algebra.reach import every_result_reached
from tunewright.graph import meaning
from tunewright.graph.nodes import Node
from tunewright.graph.planning.rewriting import rewrites, short_sums
from tunewright.graph.planning.writing import ranges
from tunewright.ir.dtypes import DTYPES, FLOAT32, FLOAT64, FLOATS, INT32, INT64, INTEGERS
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.proofs.algebra.claims import prove, prove_equal
from tunewright.proofs.algebra.meanings import Translator
from tunewright.proofs.algebra.terms import sort_of
from tunewright.proofs.algebra.trials import differ, evaluate

SECONDS = 60
FLOAT16 = np.dtype(np.float16)
PROVED = {}


def proves(rule, exact_for=""):
    """Marks a rule's test, with the kinds of dtype for which the rule is shown to be exact."""
    PROVED[rule] = exact_for
    return lambda test: test


def array(name, dtype, shape=()):
    return Node("input", (), shape, dtype, name)


def number(value, dtype):
    return Node("constant", (), (), dtype, dtype.type(value))


def op(name, *operands):
    dtype = POINTWISE[name].result_dtype([operand.dtype for operand in operands])
    return Node(name, operands, operands[0].shape, dtype)


def reduction(name, dropped, *operands):
    shape = tuple(n for d, n in enumerate(operands[0].shape) if d not in dropped)
    return Node("reduce", operands, shape, operands[0].dtype, (name, dropped))


def findings(before, after):
    assert after is not None, "the rule did not apply"
    assert (after.shape, after.dtype) == (before.shape, before.dtype)
    pairs = zip(*(side.flat for side in elements(before, after)), strict=True)
    return [prove_equal(*pair, seconds=SECONDS) for pair in pairs]


def assert_exact(rule, before):
    assert {str(finding) for finding in findings(before, rule(before))} == {"proved"}


def rules_without_proof(monkeypatch):
    applied = set()
    monkeypatch.setattr(
        rewrites, "apply_rules", lambda outputs, rules, *_: applied.update(rules) or outputs
    )
    rewrites.rewrite([array("x", FLOAT32)])
    assert applied >= set(PROVED)
    return applied - set(PROVED)


def test_every_rule_that_is_applied_has_a_proof(monkeypatch):
    assert not rules_without_proof(monkeypatch)


def test_a_new_rule_without_a_proof_is_noticed(monkeypatch):
    monkeypatch.setattr(rewrites, "_SIMPLIFICATIONS", [*rewrites._SIMPLIFICATIONS, by_reciprocal])
    assert rules_without_proof(monkeypatch) == {by_reciprocal}


def test_plans_call_a_rule_proved_only_where_it_is():
    for rule, declared in rewrites.RULES.items():
        assert set(declared.proved_for) <= set(PROVED.get(rule, "")), rule.__name__


@proves(rewrites._divide_by_power_of_two, "f")
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dividing_by_a_power_of_two_is_multiplying(dtype):
    with every_result_reached(rewrites._divide_by_power_of_two):
        for divisor in (2.0**-99, -2):
            before = op("divide", array("x", dtype), number(divisor, dtype))
            assert_exact(rewrites._divide_by_power_of_two, before)


def test_in_float32_that_holds_for_every_power_of_two_whose_reciprocal_is_normal():
    x, sign, field = z3.FP("x", z3.Float32()), z3.BitVec("sign", 1), z3.BitVec("field", 8)
    divisor, reciprocal = (
        z3.fpFP(sign, each, z3.BitVecVal(0, 23)) for each in (field, 254 - field)
    )
    are_normal = z3.And(z3.fpIsNormal(divisor), z3.fpIsNormal(reciprocal))
    assert prove(z3.Implies(are_normal, x / divisor == x * reciprocal), SECONDS).status == "proved"


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_divisor_is_taken_whose_reciprocal_is_inexact(dtype):
    """With an exact reciprocal, both sides round the same real number."""
    limits = np.finfo(dtype)
    powers = np.ldexp(dtype.type(1), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    taken = 0
    for divisor in (*powers, *-powers, *np.nextafter(powers, 0), 3, np.inf, np.nan):
        after = rewrites._divide_by_power_of_two(
            op("divide", array("x", dtype), number(divisor, dtype))
        )
        if after:
            factor = after.operands[1].attribute
            assert Fraction(float(factor)) * Fraction(float(divisor)) == 1
            assert min(abs(factor), abs(divisor)) >= limits.smallest_normal
            taken += 1
    assert taken


@proves(rewrites._small_power, "iu")
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_small_powers_of_integers_are_exact(dtype):
    powers = [op("power", array("x", dtype), number(n, dtype)) for n in range(20)]
    taken = [before for before in powers if rewrites._small_power(before)]
    assert taken
    for before in taken:
        assert_exact(rewrites._small_power, before)


def float_powers(dtype):
    x = array("x", dtype)
    powers = {n / 4: op("power", x, number(n / 4, dtype)) for n in range(-40, 41)}
    return x, {n: after for n, power in powers.items() if (after := rewrites._small_power(power))}


@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32], ids=str)
def test_small_powers_of_floats_have_the_right_sign_and_are_nan_where_they_should_be(dtype):
    """They round otherwise than `power`, so that they are not exact."""
    with every_result_reached(rewrites._small_power):
        x, powers = float_powers(dtype)
    base = z3.Const("x", sort_of(dtype))
    for exponent, after in powers.items():
        if dtype == FLOAT32 and exponent < -1:
            continue  # These take seconds each, and float16 shows the same of the same formula.
        result = Translator().term(after, {x: base})
        # NumPy makes a square root of the exponent 0.5.
        is_root = exponent == 0.5
        is_complex = z3.And(exponent % 1 != 0, base < 0, z3.Or(is_root, z3.Not(z3.fpIsInf(base))))
        is_nan = z3.And(exponent != 0, z3.Or(z3.fpIsNaN(base), is_complex))
        is_negative = z3.And(exponent % 2 == 1 or is_root, z3.fpIsNegative(base), z3.Not(is_nan))
        claim = z3.And(z3.fpIsNaN(result) == is_nan, z3.fpIsNegative(result) == is_negative)
        assert prove(claim, SECONDS).status == "proved", exponent


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_small_powers_of_floats_agree_at_special_values(dtype):
    x, powers = float_powers(dtype)
    special = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    for exponent, after in powers.items():
        with np.errstate(all="ignore"):
            assert not differ(evaluate(after, {x: special}), special**exponent).any(), exponent


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fusing_changes_nothing_but_the_rounding_of_the_product(dtype):
    a, b, c = (array(name, dtype, (2,)) for name in "abc")
    product = op("multiply", a, b)
    sums = [
        op(name, *pair) for name in ("add", "subtract") for pair in ((product, c), (c, product))
    ]
    with every_result_reached(rewrites._fuse_multiply_add):
        fused = {
            before: rewrites._fuse_multiply_add(before)
            for before in (*sums, reduction("add", (0,), product))
        }
    for before in fused:
        assert_exact(fused.get, before)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("sign", [0, 1])
def test_a_sign_may_move_from_a_factor_to_the_product(dtype, sign):
    """With the sign known, both sides share one multiplier, and the solver need not compare two."""
    sort = sort_of(dtype)
    fields = z3.BitVec("exponent", sort.ebits()), z3.BitVec("fraction", sort.sbits() - 1)
    a, negated = (z3.fpFP(z3.BitVecVal(bit, 1), *fields) for bit in (sign, 1 - sign))
    b = z3.FP("b", sort)
    for claim in (negated == -a, negated * b == -(a * b)):
        assert prove(claim, SECONDS).status == "proved"


@proves(rewrites._fuse_multiply_add, "iu")
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_sum_of_integer_products_is_exact(dtype):
    product = op("multiply", array("a", dtype, (3,)), array("b", dtype, (3,)))
    assert_exact(rewrites._fuse_multiply_add, reduction("add", (0,), product))


@proves(rewrites._empty_is_constant, "biuf")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_empty_reduction_gives_what_changes_no_other(dtype):
    x = array("x", dtype)
    for name, each in REDUCTIONS.items():
        if dtype.kind in POINTWISE[each.combine].kinds and not each.locates:
            empty = rewrites._empty_is_constant(reduction(name, (0,), array("none", dtype, (0,))))
            # NumPy's sums start from 0.0 too, and so turn -0.0 into it.
            finding = prove_equal(
                op(name, x, empty), x, signed_zeros=name != "add", seconds=SECONDS
            )
            assert finding.status == "proved", name


@proves(rewrites._matmul_is_reduction)
@proves(rewrites._reduce_before_reshaping)
@pytest.mark.parametrize("dtype", [INT32, FLOAT32], ids=str)
def test_rules_that_move_elements_keep_each_term(dtype):
    left, right = array("a", dtype, (2, 2, 3)), array("b", dtype, (2, 3, 1))
    assert_exact(rewrites._matmul_is_reduction, Node("matmul", (left, right), (2, 2, 1), dtype))
    reshaped = Node("reshape", (right,), (3, 2), dtype)
    assert_exact(rewrites._reduce_before_reshaping, reduction("maximum", (0, 1), reshaped))


def addresses(memory):
    _, offset, strides = memory.attribute
    each = (offset + sum(map(operator.mul, at, strides)) for at in np.ndindex(memory.shape))
    return np.array(list(each), object).reshape(memory.shape)


@proves(rewrites.view_of_memory)
@pytest.mark.parametrize(
    ("name", "shape", "attribute", "strides"),
    [
        ("transpose", (1, 6, 4), (1, 2, 0), None),
        ("slice", (2, 1, 3), ((3, -2), (0, 1), (1, 2)), None),
        ("broadcast", (2, 4, 3, 6), None, None),
        ("window", (3, 2, 4), ((1, 0, 0), (1, 0, 1), (0, 0, 1)), None),
        ("reshape", (3, 8), None, (-48, 5, -8)),
        ("reshape", (2, 2, 3, 1, 2), None, (4, 0, 100)),
    ],
)
def test_a_view_of_memory_has_the_same_addresses(name, shape, attribute, strides):
    """For any offset and strides, except that whether a reshape is a view depends on those."""
    place = 0, z3.Int("offset"), strides or tuple(z3.Ints("first second third"))
    memory = Node("memory", (), (4, 1, 6), INT32, place)
    view = Node(name, (memory,), shape, INT32, attribute)
    before = meaning.evaluate(view, [addresses(memory)], [])
    pairs = zip(before.flat, addresses(rewrites.view_of_memory(view)).flat, strict=True)
    assert prove(z3.And([old == new for old, new in pairs]), SECONDS).status == "proved"


@pytest.mark.parametrize("dtype", [INT64, FLOAT32], ids=str)
def test_a_short_reduction_written_out_has_the_same_terms(dtype):
    a, b = array("a", dtype, (2, 3)), array("b", dtype, (2, 3))
    for before in (reduction("add", (1,), a, b), reduction("multiply", (0,), a)):
        assert_exact(short_sums.written_out, before)


@pytest.mark.parametrize("dtype", [np.dtype(np.int8), np.dtype(np.uint8)], ids=str)
def test_an_index_stays_in_the_range_that_spares_its_check(dtype):
    def between(name, low, high):
        low, high = (number(max(end, np.iinfo(dtype).min), dtype) for end in (low, high))
        return op("minimum", op("maximum", array(name, dtype), low), high)

    names = (*ranges._AT_CORNERS, "floor_divide", "right_shift", "remainder", "bitwise_and")
    for name, left, right in itertools.product(names, [(-9, 5), (3, 120)], [(-3, 2), (1, 9)]):
        index = op(name, between("x", *left), between("y", *right))
        least, greatest = (number(end, dtype) for end in ranges.value_range(index))
        clipped = op("minimum", op("maximum", index, least), greatest)
        assert prove_equal(index, clipped, seconds=SECONDS).status == "proved", (name, left, right)


def by_reciprocal(node):
    x, divisor = node.operands
    return op("multiply", x, number(1 / divisor.attribute, x.dtype))


@pytest.mark.parametrize(
    ("name", "dtype", "constant", "rule"),
    [
        ("divide", FLOAT32, 3, by_reciprocal),
        ("divide", FLOAT64, 10, by_reciprocal),
        ("add", FLOAT64, 0, lambda node: node.operands[0]),
        ("multiply", FLOAT32, 0, lambda node: node.operands[1]),
        ("floor_divide", INT32, 0, lambda node: node.operands[0]),
        ("fmod", INT64, 2, lambda node: replace(node, op="remainder")),
    ],
)
def test_a_planted_rule_is_refuted_with_a_value(name, dtype, constant, rule):
    x = array("x", dtype)
    before = op(name, x, number(constant, dtype))
    (finding,) = findings(before, rule(before))
    at = {x: finding.values["x"]}
    assert differ(evaluate(before, at), evaluate(rule(before), at))
