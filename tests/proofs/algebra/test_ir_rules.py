"""The passes that join ops, and the formulas that stand for ufuncs."""

import numpy as np
import pytest
import z3

from tests.proofs.algebra.elements import scalar_op, total
from tests.proofs.algebra.reach import every_result_reached
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import BOOL, FLOAT32, FLOATS, INT64, UINT64
from tunewright.ir.formulas import COMPARISONS, ufunc_formulas
from tunewright.ir.nodes import Axis, Store, Value
from tunewright.ir.passes import fusion
from tunewright.proofs.algebra.claims import prove, prove_equal
from tunewright.proofs.algebra.meanings import Translator
from tunewright.proofs.algebra.terms import sort_of

SECONDS = 60
LENGTH = 3


class Elements:
    """Tiles along one short axis, element by element. An array's elements are variables."""

    def __init__(self):
        self.variables = {}

    def of(self, value, at=None):
        if value.op == "constant":
            return value
        if value.op == "load":
            name = f"{value.attribute.name}[{at}]"
            return self.variables.setdefault(name, Value("scalar", (), value.dtype, attribute=name))
        if value.op == "reduce":
            terms = [self.of(value.operands[0], n) for n in range(LENGTH)]
            return total(value.attribute, value.dtype, terms)
        if value.op == "dot":
            product = Value("multiply", value.operands, value.dtype)
            return total("add", value.dtype, [self.of(product, n) for n in range(LENGTH)])
        return scalar_op(value.op, value.dtype, *(self.of(each, at) for each in value.operands))


def kernel(*dtypes):
    build = Builder("pattern")
    axis = Axis("i", build.constant(LENGTH), LENGTH)
    arrays = [build.array(f"a{n}", dtype, [1], 64) for n, dtype in enumerate(dtypes)]
    return build, axis, arrays, [build.load(array, [build.iota(axis)]) for array in arrays]


def the_store(definition):
    (store,) = (each for each in definition.body if isinstance(each, Store))
    return store


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fusing_changes_nothing_but_the_rounding_of_the_product(dtype):
    patterns = [
        ("fma", lambda op, reduce, product, c: op("add", product, c)),
        ("fma", lambda op, reduce, product, c: op("add", c, product)),
        ("fma", lambda op, reduce, product, c: op("subtract", product, c)),
        ("fma", lambda op, reduce, product, c: op("subtract", c, product)),
        ("subtract", lambda op, reduce, product, c: op("subtract", product, op("multiply", c, c))),
        ("dot", lambda op, reduce, product, c: reduce("add", product, product.axes)),
    ]
    pairs = []
    with every_result_reached(fusion._MultiplyAdds.value):
        for fused, pattern in patterns:
            build, axis, arrays, (a, b, c) = kernel(dtype, dtype, dtype)
            before = pattern(build.pointwise, build.reduce, build.pointwise("multiply", a, b), c)
            build.store(arrays[0], [build.iota(axis)], before)
            pairs.append((before, the_store(fusion.fuse_multiply_adds(build.finish())).value))
            assert pairs[-1][1].op == fused
    for pair in pairs:
        assert prove_equal(*map(Elements().of, pair), seconds=SECONDS).status == "proved"


@pytest.mark.parametrize("dtype", [np.dtype(np.int8), np.dtype(np.uint8)], ids=str)
@pytest.mark.parametrize("name", ["add", "minimum", "maximum"])
def test_masked_atomics_may_be_combined_first(name, dtype):
    build, _, arrays, (value, mask, _) = kernel(dtype, BOOL, dtype)
    build.effect(Store(arrays[2], (build.constant(0),), value, mask=mask, atomic=name))
    combined = the_store(fusion.reduce_before_atomics(build.finish()))
    assert combined.value.op == "reduce"
    elements = Elements()

    def updated(held, value, mask, at=None):
        changed = scalar_op(name, dtype, held, elements.of(value, at))
        return scalar_op("where", dtype, elements.of(mask, at), changed, held)

    before = held = build.scalar("held", dtype)
    for at in range(LENGTH):
        before = updated(before, value, mask, at)
    after = updated(held, combined.value, combined.mask)
    assert prove_equal(before, after, seconds=SECONDS).status == "proved"


def formula(name, *dtypes):
    """The solver's terms for a ufunc's operands, and for each of its results."""
    build = Builder(name)

    def op(name, *operands):
        dtype = [each.dtype for each in operands if isinstance(each, Value)][-1]
        values = (
            each if isinstance(each, Value) else build.constant(each, dtype) for each in operands
        )
        return build.pointwise(name, *values)

    formulas = ufunc_formulas(op, build.cast, lambda x: x, lambda _, n, d: build.constant(n, d))
    terms = {build.scalar(f"x{n}", d): z3.Const(f"x{n}", sort_of(d)) for n, d in enumerate(dtypes)}
    results = formulas[name](*terms)
    results = results if isinstance(results, tuple) else (results,)
    return *terms.values(), *(Translator().term(result, terms) for result in results)


def assert_proved(claim):
    assert prove(claim, SECONDS).status == "proved"


@pytest.mark.parametrize("name", COMPARISONS)
def test_int64_and_uint64_compare_as_the_numbers_do(name):
    a, b, result = formula(name, INT64, UINT64)
    assert_proved(result == COMPARISONS[name](z3.SignExt(1, a), z3.ZeroExt(1, b)))
    a, b, result = formula(name, UINT64, INT64)
    assert_proved(result == COMPARISONS[name](z3.ZeroExt(1, a), z3.SignExt(1, b)))


def test_the_parts_that_modf_gives_have_the_sign_of_the_whole():
    x, fraction, whole = formula("modf", FLOAT32)
    signs_agree = [z3.fpIsNegative(part) == z3.fpIsNegative(x) for part in (fraction, whole)]
    assert_proved(z3.Or(z3.fpIsNaN(x), z3.And(*signs_agree, z3.fpAbs(fraction) < 1)))
