"""Writes out each element of a small graph as an expression of its inputs' elements."""

from functools import reduce

import numpy as np

from tunewright.graph.meaning import evaluate
from tunewright.graph.nodes import VIEWS, topological_order
from tunewright.ir.nodes import Value
from tunewright.ir.ops import REDUCTIONS


def scalar_op(op, dtype, *operands):
    """A multiply-add is taken to round its product, as the program that it came from does."""
    if op != "fma":
        return Value(op, operands, dtype)
    first, second, term = operands
    if first.op == "negative":
        # That the sign may move is proved by itself, which spares the solver a second multiplier.
        product = Value("negative", (Value("multiply", (*first.operands, second), dtype),), dtype)
    else:
        product = Value("multiply", (first, second), dtype)
    return Value("add", (product, term), dtype)


def total(name, dtype, terms):
    start = np.asarray(REDUCTIONS[name].identity(dtype)).astype(dtype)[()]
    first = Value("constant", (), dtype, attribute=start)
    return reduce(lambda so_far, term: scalar_op(name, dtype, so_far, term), terms, first)


def elements(*roots):
    """For each root, an array of IR values."""
    done = {}
    for node in topological_order(roots):
        done[node] = np.asarray(_elements(node, [done[operand] for operand in node.operands]))
    return [done[root] for root in roots]


def _each(shape, element):
    return np.array([element(at) for at in np.ndindex(shape)], object).reshape(shape)


def _elements(node, operands):
    dtype = node.dtype

    def pointwise(op):
        return _each(operands[0].shape, lambda at: scalar_op(op, dtype, *(o[at] for o in operands)))

    if node.op in VIEWS:
        return evaluate(node, operands, [])
    match node.op:
        case "input":
            name = node.attribute
            return _each(node.shape, lambda at: Value("scalar", (), dtype, (), f"{name}{at or ''}"))
        case "constant":
            return Value("constant", (), dtype, attribute=node.attribute)
        case "matmul":

            def entry(at):
                pairs = zip(operands[0][at[:-1]], operands[1][*at[:-2], :, at[-1]], strict=True)
                return total("add", dtype, [scalar_op("multiply", dtype, *pair) for pair in pairs])

            return _each(node.shape, entry)
        case "reduce":
            name, dropped = node.attribute
            terms = pointwise("multiply") if operands[1:] else operands[0]
            terms = np.moveaxis(terms, dropped, range(-len(dropped), 0))
            return _each(node.shape, lambda at: total(name, dtype, terms[at].flat))
    return pointwise(node.op)
