import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import FLOAT32, FLOAT64, INT32, INT64
from tunewright.proofs.algebra.claims import prove_equal


@pytest.fixture
def build():
    return Builder("claim")


def test_the_solver_finds_the_one_value_at_which_a_claim_fails(build):
    x, op = build.scalar("x", INT64), build.pointwise
    needle = op("equal", op("multiply", x, 3), 3 * 987_654_321_987)
    finding = prove_equal(op("where", needle, 5, x), x)
    assert str(finding) == "refuted at x = 987654321987: 5 is not 987654321987"


def test_a_float_that_the_solver_finds_comes_back_bit_for_bit(build):
    x, op = build.scalar("x", FLOAT32), build.pointwise
    finding = prove_equal(op("where", op("equal", x, build.constant(-7e-42, FLOAT32)), 1, x), x)
    assert finding.status == "refuted"
    assert finding.values["x"] == np.float32(-7e-42)


def test_a_precondition_narrows_a_claim(build):
    x, op = build.scalar("x", INT32), build.pointwise
    sides = op("fmod", x, 8), op("bitwise_and", x, 7)
    assert prove_equal(*sides).values["x"] < 0
    assert prove_equal(*sides, given=op("greater_equal", x, 0)).status == "proved"


def test_an_op_without_a_meaning_is_only_known_to_be_a_function(build):
    x, op = build.scalar("x", FLOAT32), build.pointwise
    assert (
        prove_equal(op("exp", op("negative", op("negative", x))), op("exp", x)).status == "proved"
    )
    assert prove_equal(op("log", op("exp", x)), x).status == "refuted"
    even = prove_equal(op("cos", op("negative", x)), op("cos", x))
    assert str(even) == "unknown: the solver has no meaning for cos"


def test_what_depends_on_the_processor_is_never_proved(build):
    x, y, op = build.scalar("x", FLOAT32), build.scalar("y", FLOAT32), build.pointwise
    both_nan = op("bitwise_and", op("isnan", x), op("isnan", y))
    nans = [build.constant(np.copysign(np.nan, sign), FLOAT32) for sign in (1, -1)]
    findings = [
        prove_equal(op("signbit", x), op("signbit", y), given=both_nan),
        prove_equal(op("copysign", x, nans[0]), op("copysign", x, nans[1])),
        prove_equal(build.cast(x, INT32), build.cast(y, INT32), given=both_nan),
        prove_equal(op("fma", x, y, x), op("add", op("multiply", x, y), x), seconds=0.5),
    ]
    assert "proved" not in [finding.status for finding in findings]


def test_a_time_out_is_unknown(build):
    x, y, op = build.scalar("x", INT64), build.scalar("y", INT64), build.pointwise
    whole = op("add", op("multiply", op("floor_divide", x, y), y), op("remainder", x, y))
    assert prove_equal(whole, x, given=op("not_equal", y, 0), seconds=0.01).status == "unknown"


def test_memory_is_unknown_and_another_dtype_is_refuted(build):
    loaded = build.load(build.array("a", FLOAT32, [1], 64), [build.constant(0)])
    assert str(prove_equal(loaded, loaded)) == "unknown: load is not a pointwise op"
    assert prove_equal(loaded, build.cast(loaded, FLOAT64)).status == "refuted"


def test_threads_may_ask_at_once():
    def status(shift):
        build = Builder("claim")
        x, op = build.scalar("x", INT32), build.pointwise
        return prove_equal(op("floor_divide", x, 2**shift), op("right_shift", x, shift)).status

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(status, range(8))) == {"proved"}


def test_without_z3_the_error_names_the_extra():
    script = "import sys; sys.modules['z3'] = None; import tunewright.proofs.algebra.laws"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "tunewright[proofs]" in result.stderr.splitlines()[-1]
