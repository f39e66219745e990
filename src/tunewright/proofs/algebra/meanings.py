"""What an op, a cast or a whole expression means to the solver."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import z3

from tunewright.ir.dtypes import DType, kind_of
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.floats import FLOATS
from tunewright.proofs.algebra.integers import BOOLS, SIGNED, UNSIGNED
from tunewright.proofs.algebra.terms import NoMeaning, Term, left_open, literal, sort_of

_MEANINGS = {"b": BOOLS, "i": SIGNED, "u": UNSIGNED, "f": FLOATS}
PASSED_ON = frozenset({"broadcast", "copy"})


class Node(Protocol):
    """A value of the kernel IR, or a node of a graph. It stands for any one of its elements."""

    @property
    def op(self) -> str: ...
    @property
    def operands(self) -> Sequence[Node]: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def attribute(self) -> Any: ...


def operands_first(roots: Iterable[Node], leaves: Iterable[Node] = ()) -> list[Node]:
    """The nodes between the leaves and the roots."""
    seen, order = set(leaves), []
    waiting = [(root, False) for root in roots][::-1]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            waiting += [(node, True), *((operand, False) for operand in node.operands[::-1])]
    return order


def cast(x: Term, source: DType, result: DType) -> Term:
    sort = sort_of(result)
    if source == result:
        return x
    if source.kind == "b":
        return z3.If(x, literal(1, result), literal(0, result))
    if result.kind == "b":
        return z3.Not(z3.fpIsZero(x)) if z3.is_fp(x) else x != 0
    if kind_of(result) == "f":
        from_integer = z3.fpSignedToFP if source.kind == "i" else z3.fpUnsignedToFP
        return (z3.fpFPToFP if z3.is_fp(x) else from_integer)(z3.RNE(), x, sort)
    if z3.is_fp(x):
        return _truncated(x, result)
    if sort.size() <= x.size():
        return z3.Extract(sort.size() - 1, 0, x)
    return (z3.SignExt if source.kind == "i" else z3.ZeroExt)(sort.size() - x.size(), x)


def fits(x: Term, integer: DType) -> Term:
    """Whether a float's whole part is in the range of an integer dtype."""
    whole = z3.fpFPToFP(z3.RNE(), z3.fpRoundToIntegral(z3.RTZ(), x), z3.Float64())
    width = 8 * integer.itemsize
    least = -(2 ** (width - 1)) if integer.kind == "i" else 0
    return z3.And(whole >= float(least), whole < float(least + 2**width))


def _truncated(x: Term, result: DType) -> Term:
    sort = sort_of(result)
    whole = (z3.fpToSBV if result.kind == "i" else z3.fpToUBV)(z3.RTZ(), x, sort)
    return z3.If(fits(x, result), whole, left_open(result.name, sort, x))


class Translator:
    def __init__(self) -> None:
        self.opaque: set[str] = set()
        """The ops met so far of which the solver knows only that they are functions."""

    def pointwise(self, op: str, dtype: DType, *operands: Term) -> Term:
        """`dtype` is the one that the operands share."""
        meaning = _MEANINGS[kind_of(dtype)].get(op)
        if meaning:
            with suppress(NoMeaning):
                return meaning(*operands)
        self.opaque.add(op)
        sorts = [operand.sort() for operand in operands]
        return z3.Function(f"{op}.{dtype}", *sorts, sort_of(dtype))(*operands)

    def term(self, root: Node, leaves: Mapping[Node, Term]) -> Term:
        terms = dict(leaves)
        for node in operands_first([root], leaves):
            terms[node] = self._term(node, [terms[operand] for operand in node.operands])
        return terms[root]

    def _term(self, node: Node, operands: Sequence[Term]) -> Term:
        if node.op == "constant":
            return literal(node.attribute, node.dtype)
        if node.op in PASSED_ON:
            return operands[0]
        if node.op == "cast":
            return cast(operands[0], node.operands[0].dtype, node.dtype)
        if node.op not in POINTWISE:
            raise NoMeaning(f"{node.op} is not a pointwise op")
        return self.pointwise(node.op, node.operands[-1].dtype, *operands)
