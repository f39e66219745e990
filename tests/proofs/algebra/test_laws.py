import numpy as np
import pytest

from tunewright.graph.nodes import Node
from tunewright.ir.builder import Builder
from tunewright.ir.contracts import Contract
from tunewright.ir.domains import domain_of
from tunewright.ir.dtypes import DTYPES, FLOAT32, FLOAT64, FLOATS, INT32, INT64
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.proofs.algebra.laws import Expression, check_law

SECONDS = 60
LAWS = {
    Contract.ASSOCIATIVE: "associative",
    Contract.COMMUTATIVE: "commutative",
    Contract.IDEMPOTENT: "idempotent",
    Contract.IDENTITY: "identity",
    Contract.DISTRIBUTIVE: "distributive",
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_whatever_a_plan_calls_proved_is_proved(dtype):
    """And a law that is said to hold only up to rounding is indeed false."""
    checked = set()
    for (op, contract), given in domain_of(dtype).provisions.items():
        is_inexact_law = contract in LAWS and given.bound
        if dtype.kind not in POINTWISE[op].kinds or not (
            given.evidence == "proved" or is_inexact_law
        ):
            continue
        element = REDUCTIONS[op].identity(dtype) if contract is Contract.IDENTITY else None
        # Sums start from 0.0, and the processor chooses between two zeros; all else keeps its sign.
        blurs_zeros = op in ("maximum", "minimum", "fmax", "fmin") or (op, element) == ("add", 0)
        finding = check_law(
            LAWS[contract],
            op,
            dtype,
            element=element,
            over="add",
            signed_zeros=not blurs_zeros,
            seconds=SECONDS,
        )
        assert finding.status == ("refuted" if given.bound else "proved"), (op, contract)
        checked.add((op, contract.name))
    table = [op for op in POINTWISE.values() if dtype.kind in op.kinds]
    declared = {(op.name, law.name) for op in table for law in op.laws}
    # No search through Euclid's algorithm ends.
    assert declared - checked <= {("gcd", "COMMUTATIVE")}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_false_laws_of_floats_come_with_values(dtype):
    a, b, c = check_law("associative", "add", dtype).values.values()
    with np.errstate(all="ignore"):
        assert (a + b) + c != a + (b + c)
    assert (
        str(check_law("identity", "add", dtype, element=0))
        == "refuted at a = -0.0: 0.0 is not -0.0"
    )
    assert check_law("identity", "add", dtype, element=-0.0).status == "proved"
    assert check_law("distributive", "multiply", dtype, over="add").status == "refuted"
    assert check_law("absorbing", "multiply", dtype, element=0).status == "refuted"
    assert check_law("commutative", "maximum", dtype).status != "proved"


def test_a_law_must_hold_on_both_sides():
    assert check_law("identity", "subtract", INT32, element=0).status == "refuted"
    assert check_law("distributive", "left_shift", INT32, over="add").status == "refuted"


def own(dtype, body):
    build = Builder("op")
    parameters = build.scalar("x", dtype), build.scalar("y", dtype)
    return Expression(parameters, body(build.pointwise, *parameters))


def saturating(op, x, y):
    return op("minimum", op("add", x, y), 1_000_003)


def test_a_users_op_in_kernel_ir():
    circle = own(INT64, lambda op, x, y: op("add", op("add", x, y), op("multiply", x, y)))
    for law in ("commutative", "associative"):
        assert check_law(law, circle, INT64).status == "proved"
    assert check_law("absorbing", circle, INT64, element=-1).status == "proved"
    assert check_law("associative", own(INT32, saturating), INT32).status == "refuted"


def test_a_users_op_as_a_graph():
    x, y = (Node("input", (), (4,), FLOAT32, slot) for slot in range(2))
    difference = Node("subtract", (x, y), (4,), FLOAT32)
    square = Node("reshape", (difference,), (2, 2), FLOAT32)
    distance = Expression((x, y), Node("absolute", (square,), (2, 2), FLOAT32))
    assert np.signbit(check_law("identity", distance, FLOAT32, element=0).values["a"])
    assert check_law("idempotent", distance, FLOAT32).status == "refuted"


def test_a_true_law_of_an_inexact_op_is_unknown():
    assert str(check_law("commutative", "hypot", FLOAT64)).startswith("unknown: the solver has no")


def test_bad_questions_are_errors():
    add = own(INT32, lambda op, x, y: op("add", x, y))
    with pytest.raises(ValueError, match="'transitive' is no law"):
        check_law("transitive", add, INT32)
    with pytest.raises(ValueError, match="needs an element"):
        check_law("identity", add, INT32)
    with pytest.raises(ValueError, match="needs an op"):
        check_law("distributive", add, INT32)
    with pytest.raises(TypeError, match=r"does not take \(int64, int64\)"):
        check_law("commutative", add, INT64)
    stranger = Builder("other").scalar("z", INT32)
    with pytest.raises(ValueError, match="not one of its two operands"):
        check_law("commutative", Expression(add.parameters, stranger), INT32)
