"""`np.einsum`, as a chain of products of two operands each."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.tracing.library.parts import converted, traced, unit_steps
from tunewright.graph.tracing.recording import refuse
from tunewright.graph.tracing.registry import traces
from tunewright.graph.tracing.stand_ins.arrays import fresh
from tunewright.graph.tracing.stand_ins.operands import exact_result
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.runtime.views import ViewStep

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_MOST_SEARCHED = 5
"""With more operands than this, the order is chosen greedily."""


class Term(NamedTuple):
    labels: str
    array: Any

    def arranged(self, order: str) -> Any:
        """With its axes in this order, and one of extent 1 for each label that it lacks."""
        present = [self.labels.index(label) for label in order if label in self.labels]
        index = [slice(None) if label in self.labels else None for label in order]
        return self.array.transpose(present)[(*index, ...)]


@traces("np.einsum")
def _einsum(
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    casting: Any = "safe",
) -> Any:
    formula, *given = operands if type(operands[0]) is str else _from_lists(operands)
    arrays = [traced(each) for each in given]
    # NumPy checks the formula and chooses the dtype, on one element of each operand.
    samples = [np.zeros((1,) * each.ndim, each.dtype) for each in arrays]
    target = np.einsum(formula, *samples, dtype=dtype, casting=casting).dtype
    inputs, output = _parse(formula, [each.ndim for each in arrays])
    terms = [_without_repeats(Term(*pair)) for pair in zip(inputs, arrays, strict=True)]
    if len(terms) == 1 and len(terms[0].labels) == len(output) and out is None:
        if optimize or target != arrays[0].dtype:
            return NotImplemented
        view = terms[0].arranged(output)
        return view if output else view[()]

    extents = _extents(terms)
    terms = [_without_broadcasts(term, extents, target) for term in terms]
    needed = Counter(output + "".join(term.labels for term in terms))
    terms = [_summed(term, {label for label in needed if needed[label] > 1}) for term in terms]
    for first, second in _best_order([set(t.labels) for t in terms], set(output), extents)[1]:
        right, left = terms.pop(second), terms.pop(first)
        kept = set(output).union(*(term.labels for term in terms))
        terms.append(_contracted(left, right, kept, extents))
    node = terms[0].arranged(output).node
    if out is not None:
        return exact_result(node, [], out)
    return fresh(node, c_order=False, is_scalar=not output)


def _from_lists(operands: Sequence[Any]) -> list[Any]:
    """The usual form of `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def text(labels: Any) -> str:
        if any(label is not ... and label < 0 for label in pin(labels)):
            raise ValueError("a subscript must not be negative")
        return "".join("..." if label is ... else _LETTERS[label] for label in pin(labels))

    paired = len(operands) // 2 * 2
    output = f"->{text(operands[-1])}" if len(operands) % 2 else ""
    return [",".join(map(text, operands[1:paired:2])) + output, *operands[:paired:2]]


def _parse(formula: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result. Ellipses get labels beyond the letters."""
    left, arrow, output = formula.replace(" ", "").partition("->")
    inputs = left.split(",")
    hidden = [rank - len(text.replace("...", "")) for text, rank in zip(inputs, ranks, strict=True)]
    spare = "".join(chr(256 + n) for n in range(max(hidden)))
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    spelt = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(inputs, hidden, strict=True)]
    return spelt, output.replace("...", spare)


def _without_repeats(term: Term) -> Term:
    """A label that is repeated takes the diagonal."""
    labels, x = "".join(dict.fromkeys(term.labels)), term.array
    if labels == term.labels:
        return term
    axes = [[n for n, each in enumerate(term.labels) if each == label] for label in labels]
    if any(x.shape[axis] != x.shape[group[0]] for group in axes for axis in group):
        if not x.size:  # NumPy lets some of these pass.
            refuse("the diagonal of an empty array that is not square is not compiled")
        raise ValueError("the dimensions of a repeated subscript differ")
    shape = tuple(x.shape[group[0]] for group in axes)
    steps = tuple(unit_steps(x.ndim, *group) for group in axes)
    return Term(labels, x.viewed(ViewStep("window", shape, steps, writable=True)))


def _extents(terms: list[Term]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for labels, x in terms:
        for label, extent in zip(labels, x.shape, strict=True):
            (extents[label],) = np.broadcast_shapes(extents.get(label, 1), extent)
    return extents


def _without_broadcasts(term: Term, extents: dict[str, int], dtype: Any) -> Term:
    pairs = zip(term.labels, term.array.shape, strict=True)
    labels = "".join(label for label, extent in pairs if extent == extents[label])
    return Term(labels, converted(term.array.reshape([extents[each] for each in labels]), dtype))


def _summed(term: Term, kept: set[str]) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    labels = "".join(label for label in term.labels if label in kept)
    return Term(labels, term.array.sum(axes, term.array.dtype)) if axes else term


def _best_order(
    terms: list[set[str]], output: set[str], extents: dict[str, int]
) -> tuple[int, list[tuple[int, int]]]:
    """The fewest multiplications, and the pairs to contract for it. Each result goes last."""

    def work(pair: tuple[int, int]) -> int:
        return math.prod(extents[label] for label in terms[pair[0]] | terms[pair[1]])

    def starting_with(pair: tuple[int, int]) -> tuple[int, list[tuple[int, int]]]:
        rest = [term for place, term in enumerate(terms) if place not in pair]
        made = (terms[pair[0]] | terms[pair[1]]) & output.union(*rest)
        cost, order = _best_order([*rest, made], output, extents)
        return cost + work(pair), [pair, *order]

    pairs = list(itertools.combinations(range(len(terms)), 2))
    if len(terms) > _MOST_SEARCHED:
        sharing = [pair for pair in pairs if terms[pair[0]] & terms[pair[1]]]
        pairs = [min(sharing or pairs, key=work)]
    return min(map(starting_with, pairs), default=(0, []))


def _contracted(left: Term, right: Term, kept: set[str], extents: dict[str, int]) -> Term:
    batch = "".join(each for each in left.labels if each in right.labels and each in kept)
    inner = "".join(each for each in left.labels if each in right.labels and each not in kept)
    rows = "".join(each for each in left.labels if each not in right.labels)
    columns = "".join(each for each in right.labels if each not in left.labels)
    if not inner:
        order = "".join(dict.fromkeys(max(left.labels, right.labels, key=len) + rows + columns))
        return Term(order, left.arranged(order) * right.arranged(order))

    def matrices(term: Term, first: str, second: str) -> Any:
        sizes = [math.prod(extents[each] for each in group) for group in (*batch, first, second)]
        return term.arranged(batch + first + second).reshape(sizes)

    labels = batch + rows + columns
    product = matrices(left, rows, inner) @ matrices(right, inner, columns)
    return Term(labels, product.reshape([extents[each] for each in labels]))
