"""Writes out a reduction of a few terms if several kernels may want its many results.

Term by term it has one value wherever it is computed, and so need not be stored for them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tunewright.graph.nodes import FOLDS, Node
from tunewright.graph.planning.fusing.estimates import LARGE
from tunewright.ir.ops import REDUCTIONS

_FEW_TERMS = 4


def wanted_often(order: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """The large, short reductions that lead to more than one output or further reduction."""
    short = [node for node in order if node.op == "reduce" and _is_short_but_large(node)]
    ends: dict[Node, set[Node]] = defaultdict(set, {output: {output} for output in outputs})
    for node in reversed(order) if short else ():
        passed_on = {node} if node.op in FOLDS else ends[node]
        for operand in node.operands:
            if len(ends[operand]) < 2:
                ends[operand] |= passed_on
    return {node for node in short if len(ends[node]) > 1}


def _is_short_but_large(node: Node) -> bool:
    name, dropped = node.attribute
    short = len(dropped) == 1 and node.operands[0].shape[dropped[0]] <= _FEW_TERMS
    return short and node.size >= LARGE and not REDUCTIONS[name].locates


def written_out(node: Node) -> Node:
    name, (along,) = node.attribute
    shape = node.operands[0].shape
    one = (*shape[:along], 1, *shape[along + 1 :])

    def make(op: str, *operands: Node) -> Node:
        return replace(node, op=op, operands=operands, attribute=None)

    identity = np.asarray(REDUCTIONS[name].identity(node.dtype)).astype(node.dtype)[()]
    total = make("broadcast", replace(make("constant"), shape=(), attribute=identity))
    for step in range(shape[along]):
        window = tuple((step * (d == along), 1) for d in range(len(shape)))
        slices = (replace(make("slice", o), shape=one, attribute=window) for o in node.operands)
        terms = [make("reshape", each) for each in slices]
        if len(terms) == 2 and node.dtype.kind == "f":
            total = make("fma", *terms, total)
        else:
            total = make(name, total, make("multiply", *terms) if terms[1:] else terms[0])
    return total
