"""The liberties that the planner and the passes take with a computation, and what each needs."""

from __future__ import annotations

from collections.abc import Iterator

from tunewright.ir.analysis import reduction_name
from tunewright.ir.contracts import Contract, Need, Optimisation
from tunewright.ir.domains import domain_of
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Definition, Store, Value, walk
from tunewright.ir.ops import REDUCTIONS

Liberty = tuple[Optimisation, DType, str]
"""With the dtype and the op to which it is applied."""

ASSOCIATIVE = Need(None, Contract.ASSOCIATIVE)
COMMUTATIVE = Need(None, Contract.COMMUTATIVE)
IDENTITY = Need(None, Contract.IDENTITY)
LOCAL = Need(None, Contract.LOCAL)
DETERMINISTIC = Need(None, Contract.DETERMINISTIC)
SAME_BITS = Need(None, Contract.EXACT, "advisory")
"""Where it is not met, the last bits of a result may differ from NumPy's."""

ANY_ORDER = (ASSOCIATIVE, COMMUTATIVE, IDENTITY)

FUSION = Optimisation("fusion", (LOCAL,))
RECOMPUTATION = Optimisation("recomputation", (DETERMINISTIC,))
SPLIT_BORDERS = Optimisation("split borders", (LOCAL,))

REGROUPING = Optimisation("regrouped reduction", (*ANY_ORDER, SAME_BITS))
"""What `reduce` and `dot` mean in the IR: a back end takes their terms in any order."""
CHUNKS = Optimisation("reduction in chunks", ANY_ORDER)
BLOCKS = Optimisation("reduction in blocks", ANY_ORDER)
NARROW_SUM = Optimisation("narrow sum", (Need(None, Contract.EXACT),))
SHORT_SUM = Optimisation("written-out reduction", (IDENTITY, DETERMINISTIC))
TRIANGLE = Optimisation("symmetric product", (Need("multiply", Contract.COMMUTATIVE),))
TABLES = Optimisation("scatter through tables", (*ANY_ORDER, SAME_BITS))
ATOMICS = Optimisation("atomics in any order", (*ANY_ORDER, SAME_BITS))
SCAN_IN_LANES = Optimisation("scan in lanes", (ASSOCIATIVE._replace(exactly=True), IDENTITY))
"""A running sum shows each partial result, so it keeps NumPy's order unless that cannot matter."""
SCAN_IN_RUNS = Optimisation("scan in runs", (*ANY_ORDER, SAME_BITS))
"""Only on GPUs, where one order for all would leave all groups but one idle."""

FOLD_IN_RUNS = Optimisation("reduction in runs", (ASSOCIATIVE, DETERMINISTIC, SAME_BITS))
FOLD_IN_LANES = Optimisation("reduction in lanes", (COMMUTATIVE, *FOLD_IN_RUNS.needs))

MULTIPLY_ADD = Optimisation(
    "fused multiply-add",
    (
        Need("multiply", Contract.APPROXIMATE),
        Need("add", Contract.APPROXIMATE),
        Need("fma", Contract.KEEPS_PRECISION),
    ),
)
SUM_OF_PRODUCTS = Optimisation(
    "sum of products",
    (Need("multiply", Contract.KEEPS_PRECISION), *(n._replace(op="add") for n in ANY_ORDER)),
)
RUNNING_MAXIMUM = Optimisation(
    "running maximum",
    (
        Need("maximum", Contract.ASSOCIATIVE),
        Need("add", Contract.ASSOCIATIVE),
        Need("multiply", Contract.DISTRIBUTIVE),
        Need("exp", Contract.APPROXIMATE),
    ),
)


def allows(optimisation: Optimisation, dtype: DType, op: str = "") -> bool:
    return optimisation.applies(domain_of(dtype), op)


def taken_in(definition: Definition) -> Iterator[Liberty]:
    """Those that a kernel's own ops give to every back end."""
    for statement in walk(definition.body):
        if isinstance(statement, Store) and statement.atomic in REDUCTIONS:
            yield ATOMICS, statement.array.dtype, statement.atomic
        elif isinstance(statement, Value) and statement.op == "fma":
            yield MULTIPLY_ADD, statement.dtype, ""
        elif isinstance(statement, Value) and statement.over:
            combine = REDUCTIONS[reduction_name(statement)].combine
            yield REGROUPING, statement.operands[0].dtype, combine
