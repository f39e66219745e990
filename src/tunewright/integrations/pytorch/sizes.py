"""Under dynamic shapes, a size that is read off a tensor would make that tensor end a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

_READERS = (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default)


def compute_sizes_from_inputs(graph: Any) -> None:
    """Where the graph's integer inputs decide such a size, it is worked out from them."""
    inputs = graph.find_nodes(op="placeholder")
    known = {_formula(node): node for node in inputs}
    for node in [node for node in graph.nodes if node.target in _READERS]:
        formula = _formula(node)
        if formula is None or node.args[0].op == "placeholder":
            continue
        symbols = list(formula.free_symbols)
        if all(symbol in known for symbol in symbols):
            node.target = _evaluator(formula, symbols)
            node.args = tuple(known[symbol] for symbol in symbols)
        elif formula in known:
            node.replace_all_uses_with(known[formula])
            graph.erase_node(node)


def _formula(node: Any) -> Any:
    value = node.meta.get("val")
    return value.node.expr if isinstance(value, torch.SymInt) else None


def _evaluator(formula: Any, symbols: Sequence[Any]) -> Callable[..., int]:
    @lru_cache(256)
    def evaluate(*values: int) -> int:
        given = dict(zip(symbols, values, strict=True))
        return int(sympy_interp(PythonReferenceAnalysis, given, formula))

    def size(*values: int) -> int:  # FX calls only plain functions.
        return evaluate(*values)

    return size
