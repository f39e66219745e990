"""The CPU back end's LLVM text for an exact op has the op's meaning, and no poison."""

import ml_dtypes
import numpy as np
import pytest
import z3

from tests.proofs.algebra.llvm_terms import Lane, as_bit
from tunewright.backends.cpu.llvm.builder import Module
from tunewright.backends.cpu.llvm.types import constant
from tunewright.backends.cpu.math import convert, integers, lower_pointwise, register_type
from tunewright.backends.cpu.targets import TARGETS
from tunewright.ir.dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, INT32, INT64, INTEGERS, is_half
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.claims import prove
from tunewright.proofs.algebra.meanings import Translator, cast, fits
from tunewright.proofs.algebra.terms import literal, same, sort_of

SECONDS = 60
DIVISIONS = ("floor_divide", "remainder", "fmod")
EXTREMES = ("maximum", "minimum", "fmax", "fmin")
UNPROVED = {
    "gcd": "a loop",
    "power": "a loop, unless the exponent is known",
    "fma": "one instruction, which LLVM may split",
    "ldexp": "three products in a row take the solver too long",
}


def function(result, dtypes, lanes):
    types = [register_type(dtype).times(lanes) for dtype in (result, *dtypes)]
    return Module().function("op", types[0], types[1:])


def held(x):
    return as_bit(x) if z3.is_bool(x) else x


def claim_of(op, dtype, known=None):
    """`known` makes the second operand a constant."""
    dtypes = [BOOL, dtype, dtype] if op == "where" else [dtype] * POINTWISE[op].arity
    operands = [z3.Const(f"x{n}", sort_of(each)) for n, each in enumerate(dtypes)]
    fn = function(POINTWISE[op].result_dtype(dtypes), dtypes, 1)
    registers = list(fn.parameters)
    if known is not None:
        registers[1], operands[1] = constant(known, registers[1].type), literal(known, dtype)
    fn.ret(lower_pointwise(fn, TARGETS["avx2"], op, dtype, registers))
    lane = Lane(fn, map(held, operands))
    meaning = held(Translator().pointwise(op, dtype, *operands))
    return z3.And(lane.is_defined, same(lane.result, meaning, signed_zeros=op not in EXTREMES))


def by_cases(claim):
    """With its choices made outermost, the two sides share their costly parts."""
    return z3.Not(z3.Tactic("blast-term-ite")(z3.Not(claim)).as_expr())


def assert_proved(claim, *names):
    verdict = prove(claim, SECONDS)
    assert verdict.status == "proved", (*names, verdict)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_exact_op(dtype):
    for op in POINTWISE.values():
        if dtype.kind in op.kinds and not (op.is_elementary or op.name in (*UNPROVED, *DIVISIONS)):
            assert_proved(claim_of(op.name, dtype), op.name)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_extremes_beside_a_constant(dtype):
    for op in ("maximum", "minimum"):
        for known in (0.0, -0.0, 2.5, np.inf, np.nan):
            assert_proved(claim_of(op, dtype, known), op, known)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_known_powers(dtype):
    for exponent in (0, 1, 2, 3, 6, 13):
        assert_proved(claim_of("power", dtype, exponent), exponent)


def division_facts(a, b, signed):
    """A quotient and a remainder of which only this is known, and what SMT-LIB says of them."""
    quotient = z3.Function(f"quotient{signed}", a.sort(), a.sort(), a.sort())(a, b)
    rest = a - quotient * b
    if not signed:
        return quotient, rest, z3.BoolVal(True)
    has_dividends_sign = z3.Or(b == 0, rest == 0, (rest < 0) == (a < 0))
    return quotient, rest, z3.And(has_dividends_sign, z3.Implies(b == -1, quotient == -a))


def test_the_facts_about_division_hold():
    a, b = z3.BitVecs("a b", 6)
    for signed, divide, remainder in ((True, a / b, z3.SRem), (False, z3.UDiv(a, b), z3.URem)):
        quotient, rest, facts = division_facts(a, b, signed)
        floored = a % b == floored_remainder(z3.SRem(a, b), b)
        claim = z3.And(facts, rest == remainder(a, b), floored)
        assert_proved(z3.substitute(claim, (quotient, divide)))


def floored_remainder(rest, b):
    return z3.If(z3.And(rest != 0, (rest < 0) != (b < 0)), rest + b, rest)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("op", DIVISIONS)
def test_scalar_division_given_that_the_instruction_divides(op, dtype):
    """No search through a wide divider ends, so the instruction is replaced by facts about it."""
    a, b = (z3.Const(name, sort_of(dtype)) for name in ("x0", "x1"))
    claim, signed = claim_of(op, dtype), dtype.kind == "i"
    special = [0, 1, -1] if signed else [0, 1]
    for divisor in special:
        assert_proved(z3.substitute(claim, (b, literal(divisor, dtype))), divisor)
    ordinary = z3.And([b != divisor for divisor in special])
    quotient, rest, facts = division_facts(a, b, signed)
    for divisor in divisors_in(claim):
        assert_proved(z3.Implies(ordinary, divisor == b))
        claim = z3.substitute(claim, (divisor, b))
    known = [(a / b, quotient), (z3.SRem(a, b), rest), (a % b, floored_remainder(rest, b))]
    known = known if signed else [(z3.UDiv(a, b), quotient), (z3.URem(a, b), rest)]
    assert_proved(by_cases(z3.Implies(z3.And(ordinary, facts), z3.substitute(claim, *known))))


def divisors_in(term):
    found, waiting, seen = [], [term], set()
    while waiting:
        term = waiting.pop()
        if term.get_id() not in seen:
            seen.add(term.get_id())
            waiting += term.children()
            if term.decl().kind() in (z3.Z3_OP_BSDIV, z3.Z3_OP_BUDIV):
                found.append(term.arg(1))
    return found


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_division_by_a_constant(dtype):
    divisors = [
        1,
        2,
        2 ** (8 * dtype.itemsize - 2),
        *{1: [3, 10, 127], 2: [7]}.get(dtype.itemsize, []),
    ]
    for op in DIVISIONS:
        for divisor in divisors:
            assert_proved(claim_of(op, dtype, divisor), op, divisor)


def cast_claim(source, result, target):
    """A half is held as its bits."""
    fn = function(result, [source], 4)
    fn.ret(convert(fn, TARGETS[target], fn.parameters[0], source, result))
    argument = z3.Const("x", z3.BitVecSort(16) if is_half(source) else sort_of(source))
    x = z3.fpBVToFP(argument, sort_of(source)) if is_half(source) else argument
    lane = Lane(fn, [held(argument)])
    found = z3.fpBVToFP(lane.result, sort_of(result)) if is_half(result) else lane.result
    in_range = fits(x, result) if z3.is_fp(x) and result in INTEGERS else True
    return z3.And(lane.is_defined, z3.Implies(in_range, found == held(cast(x, source, result))))


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    for result in DTYPES:
        # A float's way to the other integers takes the solver seconds each.
        if source.kind != "f" or result not in INTEGERS or result in (INT32, INT64):
            assert_proved(by_cases(cast_claim(source, result, "avx2")), result)


@pytest.mark.parametrize("half", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)], ids=str)
def test_halves_are_converted_rightly_without_instructions_for_them(half):
    for source, result in ((half, FLOAT32), (FLOAT32, half), (FLOAT64, half)):
        assert_proved(cast_claim(source, result, "sse"), source, result)


@pytest.mark.parametrize(
    ("op", "lowering"),
    [
        ("left_shift", lambda x, count: x << count),
        ("floor_divide", lambda a, b: a.instruction("sdiv", b)),
        ("bitwise_count", lambda x: x.intrinsic("ctpop")),
    ],
)
def test_a_planted_lowering_is_refuted(monkeypatch, op, lowering):
    monkeypatch.setitem(integers.LOWERINGS, op, lowering)
    assert prove(claim_of(op, INT32), SECONDS).status == "refuted"
