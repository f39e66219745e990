"""Named rules that bring a traced graph into the planner's form.

Each keeps NumPy's result, within the freedoms that the manual's page on numerics states.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.nodes import VIEWS, Node, Shape, topological_order
from tunewright.graph.planning.layout import SIGN, view_strides
from tunewright.graph.planning.ledger import Ledger
from tunewright.ir.contracts import Contract, Need, Optimisation
from tunewright.ir.dtypes import BOOL
from tunewright.ir.liberties import ANY_ORDER, IDENTITY, MULTIPLY_ADD, SUM_OF_PRODUCTS
from tunewright.ir.ops import REDUCTIONS

Rule = Callable[[Node], Node | None]
_LARGEST_EXPONENT = 4
"""Up to here, multiplying out stays within the error allowed to `power`."""


class Rewrite(NamedTuple):
    """What a rule needs, at a pointwise node and at a reduction. Moving elements needs nothing."""

    pointwise: Optimisation | None = None
    reduction: Optimisation | None = None
    proved_for: str = ""
    """The kinds of dtype for which the tests have a solver prove that it keeps every bit."""


def rewrite(outputs: Sequence[Node], ledger: Ledger | None = None) -> list[Node]:
    outputs = apply_rules(outputs, _SIMPLIFICATIONS, None, ledger)
    # Only now are the uses final. A product with a second use must be rounded for both.
    uses = Counter([*outputs, *(o for node in topological_order(outputs) for o in node.operands)])
    return apply_rules(outputs, [_fuse_multiply_add], lambda node: uses[node] > 1, ledger)


def apply_rules(
    outputs: Sequence[Node],
    rules: Sequence[Rule],
    is_shared: Callable[[Node], bool] | None = None,
    ledger: Ledger | None = None,
) -> list[Node]:
    """Rewrites operands first, until no rule applies, and merges nodes that are equal."""
    done: dict[Node, Node] = {}
    equal: dict[Hashable, Node] = {}
    ledger = ledger or Ledger()

    def simplified(node: Node) -> Node | None:
        for rule in rules:
            if (simpler := rule(node)) and _is_permitted(RULES[rule], node, ledger):
                return simpler
        return None

    def settle(root: Node) -> Node:
        for node in topological_order([root], done):
            fresh = replace(node, operands=tuple(done[operand] for operand in node.operands))
            if is_shared and node.op == "multiply" and is_shared(node):
                fresh = replace(fresh, attribute=_ROUNDED)
            simpler = simplified(fresh)
            fresh = settle(simpler) if simpler else equal.setdefault(_identity(fresh), fresh)
            done[node] = done[fresh] = fresh
        return done[root]

    return [settle(output) for output in outputs]


def _is_permitted(rule: Rewrite, node: Node, ledger: Ledger) -> bool:
    is_reduction = node.op == "reduce" and node.size > 0
    optimisation = rule.reduction if is_reduction else rule.pointwise
    if optimisation is None:
        return True
    op = REDUCTIONS[node.attribute[0]].combine if is_reduction else node.op
    dtype = node.operands[0].dtype
    if not ledger.permits(optimisation, dtype, op):
        return False
    ledger.rewrote(optimisation, dtype, is_proved=dtype.kind in rule.proved_for)
    return True


_ROUNDED = "rounded"


def _identity(node: Node) -> Hashable:
    attribute = node.attribute.tobytes() if node.op == "constant" else node.attribute
    operands = frozenset(node.operands) if node.op in ("add", "multiply") else node.operands
    return node.op, operands, node.shape, node.dtype, attribute


def _like(node: Node, op: str, *operands: Node, **changes: Any) -> Node:
    changes.setdefault("attribute", None)
    return replace(node, op=op, operands=operands, **changes)


def _filled(node: Node, number: float) -> Node:
    scalar = _like(node, "constant", shape=(), attribute=np.asarray(number).astype(node.dtype)[()])
    return _like(node, "broadcast", scalar) if node.shape else scalar


def uniform_value(node: Node) -> Any:
    """The one number in every element, if it is known."""
    while node.op in VIEWS:
        node = node.operands[0]
    return node.attribute.item() if node.op == "constant" else None


def _empty_is_constant(node: Node) -> Node | None:
    if node.op == "constant" or uniform_value(node) is not None:
        return None
    if node.size == 0 or node.op == "empty":
        return _filled(node, 0)
    if node.op == "reduce" and node.operands[0].size == 0:
        return _filled(node, REDUCTIONS[node.attribute[0]].identity(node.dtype))
    return None


def view_of_memory(node: Node) -> Node | None:
    if node.op not in VIEWS or node.operands[0].op != "memory":
        return None
    slot, offset, strides = node.operands[0].attribute
    if node.op == "slice":
        offset += sum(s * start for s, (start, _) in zip(strides, node.attribute, strict=True))
    viewed = view_strides(node, strides)
    return None if viewed is None else _like(node, "memory", attribute=(slot, offset, viewed))


def _matmul_is_reduction(node: Node) -> Node | None:
    if node.op != "matmul":
        return None
    left, right = node.operands
    *batch, rows, columns = node.shape
    inner = left.shape[-1]

    def spread(operand: Node, shape: Shape) -> Node:
        reshaped = _like(node, "reshape", operand, shape=(*batch, *shape))
        return _like(node, "broadcast", reshaped, shape=(*batch, rows, inner, columns))

    operands = spread(left, (rows, inner, 1)), spread(right, (1, inner, columns))
    return _like(node, "reduce", *operands, attribute=("add", (len(batch) + 1,)))


def _reduce_before_reshaping(node: Node) -> Node | None:
    """A reduction of everything does not care about the shape."""
    if node.op != "reduce" or node.shape or len(node.operands) > 1:
        return None
    name, (operand,) = node.attribute[0], node.operands
    if operand.op != "reshape":
        return None
    inner = operand.operands[0]
    return _like(node, "reduce", inner, attribute=(name, tuple(range(len(inner.shape)))))


def _divide_by_power_of_two(node: Node) -> Node | None:
    divisor = uniform_value(node.operands[1]) if node.op == "divide" else None
    if divisor is None or abs(math.frexp(divisor)[0]) != 0.5 or not 2**-100 < abs(divisor) < 2**100:
        return None
    # The product stays a rounding of its own, as the quotient was.
    return _like(node, "multiply", node.operands[0], _filled(node, 1 / divisor), attribute=_ROUNDED)


def _small_power(node: Node) -> Node | None:
    exponent = uniform_value(node.operands[1]) if node.op == "power" else None
    if exponent is None:
        return None
    base = node.operands[0]
    if exponent == 0:
        return _filled(node, 1)
    if exponent in range(1, _LARGEST_EXPONENT + 1):
        return _multiplied_out(node, base, int(exponent))
    if node.dtype.kind != "f":
        return None
    inverse = _like(node, "divide", _filled(node, 1), base)
    if exponent in (-1, -2):
        return _multiplied_out(node, inverse, -int(exponent))
    if exponent == 0.5:
        return _like(node, "sqrt", base)  # As NumPy does, although the two differ at -0 and -inf.
    if exponent not in (-1.5, -0.5, 1.5):
        return None
    # Unlike a square root, a power has no negative zero, and takes -inf for inf.
    minus_infinity = _like(node, "equal", base, _filled(node, -math.inf), dtype=BOOL)
    positive = _like(node, "add", base, _filled(node, 0))
    base = _like(node, "where", minus_infinity, _filled(node, math.inf), positive)
    root = _like(node, "sqrt", base)
    if exponent > 0:
        return _like(node, "multiply", root, base)
    inverse_root = _like(node, "divide", _filled(node, 1), root)
    return inverse_root if exponent == -0.5 else _like(node, "divide", inverse_root, base)


def _multiplied_out(node: Node, base: Node, exponent: int) -> Node:
    if exponent == 1:
        return base
    half = _multiplied_out(node, base, exponent // 2)
    square = _like(node, "multiply", half, half)
    return _like(node, "multiply", square, base) if exponent % 2 else square


def _fuse_multiply_add(node: Node) -> Node | None:
    def fusable(product: Node) -> bool:
        return product.op == "multiply" and product.attribute != _ROUNDED

    if node.op == "reduce" and node.attribute[0] == "add" and len(node.operands) == 1:
        (product,) = node.operands
        return replace(node, operands=product.operands) if fusable(product) else None
    if node.op not in ("add", "subtract") or node.dtype.kind != "f":
        return None
    left, right = node.operands
    if node.op == "subtract" and left.op == right.op == "multiply":
        return None  # Equal products must cancel exactly, which they do only if both are rounded.
    if fusable(right):
        first, second = right.operands
        signed = first if node.op == "add" else _like(node, "negative", first, attribute=SIGN)
        return _like(node, "fma", signed, second, left)
    if fusable(left):
        signed = right if node.op == "add" else _like(node, "negative", right, attribute=SIGN)
        return _like(node, "fma", *left.operands, signed)
    return None


_RECIPROCAL = Optimisation(
    "division by a power of two",
    (Need("divide", Contract.KEEPS_PRECISION), Need("multiply", Contract.KEEPS_PRECISION)),
)
_SMALL_POWER = Optimisation(
    "small power",
    (
        Need("multiply", Contract.ASSOCIATIVE),
        Need("multiply", Contract.IDENTITY),
        Need("power", Contract.KEEPS_PRECISION),
    ),
)
RULES: dict[Rule, Rewrite] = {
    _empty_is_constant: Rewrite(None, Optimisation("empty reduction", (IDENTITY,)), "biuf"),
    view_of_memory: Rewrite(),
    _matmul_is_reduction: Rewrite(),
    _reduce_before_reshaping: Rewrite(None, Optimisation("reduction of a reshape", ANY_ORDER)),
    _divide_by_power_of_two: Rewrite(_RECIPROCAL, proved_for="f"),
    _small_power: Rewrite(_SMALL_POWER, proved_for="iu"),
    _fuse_multiply_add: Rewrite(MULTIPLY_ADD, SUM_OF_PRODUCTS, "iu"),
}
"""In the order in which they are tried."""
_SIMPLIFICATIONS = [rule for rule in RULES if rule is not _fuse_multiply_add]
