"""Every proof rests on these meanings, so each is compared with NumPy's at the edges."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import z3

from tunewright.ir.dtypes import BOOL, DTYPES, INTEGERS
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.meanings import Translator, cast, fits
from tunewright.proofs.algebra.terms import literal, number_of, sort_of
from tunewright.proofs.algebra.trials import differ, edge_values

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
LEFT_OPEN = {
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), lambda a, b: a == b == 0),
    "signbit": np.isnan,
    "copysign": lambda a, b: np.isnan(b),
    "ldexp": lambda a, b: np.isnan(b),
}


def is_opaque(op, dtype):
    if dtype.kind == "f":
        return op.is_elementary or op.name in ("floor_divide", "remainder", "fmod")
    return op.name == "gcd" and dtype.itemsize > 1


def at_values(term, variables, rows, dtypes, result):
    """The term at each row, with zero for whatever is left open."""
    literals = [{x.tobytes(): z3.simplify(literal(x, d)) for x in edge_values(d)} for d in dtypes]
    numbers = []
    for row in rows:
        model = z3.Model()
        for variable, known, x in zip(variables, literals, row, strict=True):
            model.update_value(variable, known[x.tobytes()])
        numbers.append(number_of(model.eval(term, model_completion=True), result))
    return np.array(numbers, result)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_exact_op_means_what_it_does_in_numpy(dtype):
    for op in (op for op in POINTWISE.values() if dtype.kind in op.kinds):
        dtypes = [BOOL, dtype, dtype] if op.name == "where" else [dtype] * op.arity
        variables = [z3.Const(f"x{n}", sort_of(each)) for n, each in enumerate(dtypes)]
        translator = Translator()
        term = translator.pointwise(op.name, dtype, *variables)
        assert bool(translator.opaque) == is_opaque(op, dtype), op.name
        if translator.opaque:
            continue
        rows = list(itertools.product(*map(edge_values, dtypes)))[:: 41 if op.arity == 3 else 1]
        if op.name == "power":
            rows = [row for row in rows if row[1] >= 0]
        if dtype.kind == "f" and op.name in LEFT_OPEN:
            rows = [row for row in rows if not LEFT_OPEN[op.name](*row)]
        with np.errstate(all="ignore"):
            expected = op.meaning(*map(np.array, zip(*rows, strict=True)))
        wrong = differ(at_values(term, variables, rows, dtypes, expected.dtype), expected)
        assert not wrong.any(), (op.name, rows[wrong.argmax()])


@pytest.mark.parametrize("source", [*DTYPES, *HALVES], ids=str)
def test_casts_mean_what_astype_does(source):
    x, values = z3.Const("x", sort_of(source)), edge_values(source)
    for result in (*DTYPES, *HALVES):
        kept = values
        if z3.is_fp(x) and result in INTEGERS:
            limits = np.iinfo(result)
            inside = [bool(np.isfinite(v)) and limits.min <= int(v) <= limits.max for v in values]
            assert list(at_values(fits(x, result), [x], zip(values), [source], BOOL)) == inside
            kept = values[inside]
        with np.errstate(all="ignore"):
            expected = kept.astype(result)
        found = at_values(cast(x, source, result), [x], zip(kept), [source], result)
        assert not differ(found, expected).any(), result


def test_the_longest_run_of_euclid_in_eight_bits_ends():
    a, b = np.meshgrid(np.arange(256), np.arange(256))
    steps = np.zeros_like(a)
    first, second = a, b
    while b.any():
        steps += b != 0
        a, b = np.where(b == 0, a, b), a % np.maximum(b, 1)
    uint8 = np.dtype(np.uint8)
    worst = [each.flat[steps.argmax()] for each in (first, second)]
    term = Translator().pointwise("gcd", uint8, *(literal(x, uint8) for x in worst))
    assert z3.simplify(term).as_long() == np.gcd(*worst)
