"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tunewright.language.frontend import assignment, syntax
from tunewright.language.frontend.arithmetic import as_flag, truth
from tunewright.language.frontend.branches import branch
from tunewright.language.frontend.calls import call
from tunewright.language.frontend.context import Closure, Context
from tunewright.language.frontend.errors import Mistake, NeedsConstant
from tunewright.language.frontend.indexing import items_of
from tunewright.language.frontend.library.attributes import attribute
from tunewright.language.frontend.library.printing import Text, formatted
from tunewright.language.frontend.operators import binary, compare, unary
from tunewright.language.frontend.sequences import elements, subscript
from tunewright.language.frontend.source import FunctionNode
from tunewright.language.frontend.values import ArrayView, Tile, TileIndex


def evaluate(cx: Context, node: ast.expr) -> Any:
    with cx.at(node):
        return _evaluate(cx, node)


def _evaluate(cx: Context, node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return cx.read(name)
        case ast.Attribute(owner, name):
            return attribute(cx, evaluate(cx, owner), name)
        case ast.Subscript():
            return subscript(cx, *owner_and_key(cx, node))
        case ast.Slice(lower, upper, step):
            return slice(*(part and evaluate(cx, part) for part in (lower, upper, step)))
        case ast.Tuple(parts):
            return tuple(_items(cx, parts))
        case ast.List(parts):
            return _items(cx, parts)
        case ast.UnaryOp(op, operand):
            return unary(cx, op, evaluate(cx, operand))
        case ast.BinOp(left, op, right):
            return binary(cx, op, evaluate(cx, left), evaluate(cx, right))
        case ast.BoolOp(op, operands):
            return _short_circuit(cx, isinstance(op, ast.And), operands)
        case ast.Compare(left, ops, rights):
            return _chain(cx, evaluate(cx, left), list(zip(ops, rights, strict=True)))
        case ast.IfExp(test, yes, no):
            return branch(
                cx, condition_of(cx, test), lambda: evaluate(cx, yes), lambda: evaluate(cx, no)
            )
        case ast.NamedExpr(target, source):
            assignment.assign(cx, target, result := evaluate(cx, source))
            return result
        case ast.Call(function, arguments, keywords):
            return call(cx, evaluate(cx, function), _items(cx, arguments), _named(cx, keywords))
        case ast.Lambda():
            return closure(cx, node)
        case ast.ListComp(item, generators) | ast.GeneratorExp(item, generators):
            return _comprehension(cx, item, generators)
        case ast.JoinedStr(parts):
            return Text.joined([evaluate(cx, part) for part in parts])
        case ast.FormattedValue(source, conversion, style):
            return formatted(evaluate(cx, source), conversion, style and evaluate(cx, style))
    raise Mistake(
        f"this kind of expression ({type(node).__name__}) is not supported in a kernel",
        "compute the value outside the kernel, or use tuples, tiles and arrays",
    )


def condition_of(cx: Context, node: ast.expr) -> bool | Tile:
    """An expression of which only the truth matters."""
    with cx.at(node):
        return as_flag(truth(cx, evaluate(cx, node)))


def owner_and_key(cx: Context, node: ast.Subscript) -> tuple[Any, Any]:
    """`a[i][j]` means `a[i, j]` where `i` and `j` are tile indices."""
    if not isinstance(node.value, ast.Subscript):
        return evaluate(cx, node.value), evaluate(cx, node.slice)
    with cx.at(node.value):
        owner, first = owner_and_key(cx, node.value)
    second = evaluate(cx, node.slice)
    items = (*items_of(first), *items_of(second))
    is_partial = isinstance(owner, ArrayView) and len(items) <= len(owner.shape)
    is_plain = all(isinstance(item, Tile | int) for item in items_of(first))
    if is_partial and is_plain and isinstance(items_of(second)[0], TileIndex):
        return owner, items
    with cx.at(node.value):
        return subscript(cx, owner, first), second


def closure(cx: Context, node: FunctionNode) -> Closure:
    arguments = node.args
    pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    named = {parameter.arg: evaluate(cx, default) for parameter, default in pairs if default}
    return Closure(node, cx.frame, _items(cx, arguments.defaults), named)


def _items(cx: Context, nodes: Sequence[ast.expr]) -> list[Any]:
    items = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += elements(cx, evaluate(cx, node.value))
        else:
            items.append(evaluate(cx, node))
    return items


def _named(cx: Context, keywords: Sequence[ast.keyword]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for keyword in keywords:
        value = evaluate(cx, keyword.value)
        named.update({keyword.arg: value} if keyword.arg else value)
    return named


def _short_circuit(cx: Context, is_and: bool, operands: Sequence[ast.expr]) -> Any:
    first = evaluate(cx, operands[0])
    if len(operands) == 1:
        return first
    is_flag = isinstance(first, Tile) and first.dtype.kind == "b"
    sides = (
        lambda: _short_circuit(cx, is_and, operands[1:]),
        lambda: (not is_and) if is_flag else first,
    )
    with cx.at(operands[0]):
        return branch(cx, first, *(sides if is_and else sides[::-1]))


def _chain(cx: Context, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Any:
    (op, node), *rest = links
    right = evaluate(cx, node)
    holds = compare(cx, op, left, right)
    return branch(cx, holds, lambda: _chain(cx, right, rest), bool) if rest else holds


def _comprehension(cx: Context, item: ast.expr, generators: list[ast.comprehension]) -> list[Any]:
    def produce(remaining: list[ast.comprehension]) -> Iterator[Any]:
        if not remaining:
            yield evaluate(cx, item)
            return
        for element in elements(cx, evaluate(cx, remaining[0].iter)):
            assignment.assign(cx, remaining[0].target, element)
            if all(map(is_kept, remaining[0].ifs)):
                yield from produce(remaining[1:])

    def is_kept(test: ast.expr) -> bool:
        if isinstance(kept := condition_of(cx, test), bool):
            return kept
        raise NeedsConstant(
            "a comprehension's condition must be known at compile time",
            "use a conditional expression for the item",
        )

    outer = cx.frame
    names = syntax.assigned_names([generator.target for generator in generators])
    cx.frame = replace(
        outer,
        local_names=outer.local_names | set(names),
        variables=dict(outer.variables),
        assignments=dict(outer.assignments),
    )
    try:
        return list(produce(generators))
    finally:
        cx.frame = outer
