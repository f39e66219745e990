"""Questions about a piece of source that need no evaluation."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

_OWN_SCOPE = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


def _walk(nodes: Sequence[ast.AST], into_loops: bool = True) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if isinstance(node, ast.For | ast.While) and not into_loops:
            yield from _walk(node.orelse, into_loops)
        elif not isinstance(node, _OWN_SCOPE):
            yield from _walk(list(ast.iter_child_nodes(node)), into_loops)


def assigned_names(nodes: Sequence[ast.AST], items_too: bool = False) -> list[str]:
    """In order of appearance. With `items_too`, `x[k] = ...` counts as assigning `x`."""
    names = []
    for node in _walk(nodes):
        if isinstance(node, ast.FunctionDef):
            names.append(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            while items_too and isinstance(node, ast.Subscript):
                node = node.value
            names += [node.id] if isinstance(node, ast.Name) else []
    return list(dict.fromkeys(names))


def contains(nodes: Sequence[ast.AST], kind: type[ast.AST]) -> bool:
    return any(isinstance(node, kind) for node in _walk(nodes))


def early_exit(body: Sequence[ast.stmt]) -> ast.stmt | None:
    """A `break`, or failing that a `return`, that ends the loop with this body."""
    breaks = (node for node in _walk(body, into_loops=False) if isinstance(node, ast.Break))
    returns = (node for node in _walk(body) if isinstance(node, ast.Return))
    exits: list[ast.stmt] = [*breaks, *returns]
    return exits[0] if exits else None


def leading_breaks(loop: ast.For | ast.While) -> tuple[list[ast.expr], list[ast.stmt]]:
    """The tests of the `if test: break` statements that open the body, and the rest of it."""
    tests, body = [], list(loop.body)
    while body and not loop.orelse:
        match body[0]:
            case ast.If(test, [ast.Break()], []):
                tests.append(test)
                del body[0]
            case _:
                break
    return tests, body
