"""Tries expressions in NumPy, which finds the plainer refutations and confirms the solver's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tunewright.ir.dtypes import DType, kind_of
from tunewright.ir.ops import POINTWISE
from tunewright.proofs.algebra.meanings import PASSED_ON, Node, operands_first

_TRIALS = 2048


@cache
def edge_values(dtype: DType) -> Any:
    """The simplest come first."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits, width = np.iinfo(dtype), 8 * dtype.itemsize
        edges = [0, 1, -1, 2, 3, -7, width - 1, width, limits.max, limits.min, limits.min + 1]
        return np.array([edge % 2**width for edge in edges], f"u{dtype.itemsize}").view(dtype)
    infinity = np.array(np.inf, dtype).view(f"u{dtype.itemsize}")
    tiniest, largest = np.array([1, infinity - 1], infinity.dtype).view(dtype)
    sizes = np.array([0, 1, 0.1, 0.5, 2.5, 3, 1e4, tiniest, largest, np.inf], dtype)
    return np.append(np.stack([sizes, -sizes], axis=1), np.array(np.nan, dtype))


def trials(variables: Sequence[Node]) -> dict[Node, Any]:
    """Mixtures of edge values: the same each time, and the simplest first."""
    fractions = np.random.default_rng(0).random((len(variables), _TRIALS))
    fractions = fractions[:, np.argsort(fractions.sum(axis=0))]
    edges = [edge_values(variable.dtype) for variable in variables]
    rows = zip(variables, edges, fractions, strict=True)
    return {variable: values[(row * len(values)).astype(int)] for variable, values, row in rows}


def evaluate(root: Node, values: Mapping[Node, Any]) -> Any:
    results = dict(values)
    with np.errstate(all="ignore"):
        for node in operands_first([root], values):
            operands = [results[operand] for operand in node.operands]
            if node.op == "constant":
                result = node.attribute
            elif node.op == "cast" or node.op in PASSED_ON:
                result = operands[0]
            else:
                result = POINTWISE[node.op].meaning(*operands)
            results[node] = np.asarray(result).astype(node.dtype)[()]
    return results[root]


def differ(a: Any, b: Any, *, signed_zeros: bool = True) -> Any:
    if kind_of(a.dtype) != "f":
        return a != b
    unequal = (a != b) | (signed_zeros & (np.signbit(a) != np.signbit(b)))
    return unequal & ~(np.isnan(a) & np.isnan(b))
