"""Finds a function's syntax tree, and makes sure that it is the text the function came from."""

from __future__ import annotations

import ast
import dis
import functools
import io
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from tunewright.runtime.pickling import received
from tunewright.support import syntax
from tunewright.support.bytecode import LOADS_OF_CONSTANTS

FunctionNode = ast.FunctionDef | ast.Lambda


class Source(NamedTuple):
    file: str
    lines: list[str]


class NoSource(Exception):
    """Its arguments are the problem and the cure."""


def find_source(function: FunctionType) -> tuple[Source, FunctionNode]:
    code = function.__code__
    file, name = code.co_filename, code.co_name
    for sent, text in received(function):
        if node := _find(code, text):
            return Source(sent, io.StringIO(text).readlines()), node
    for _ in range(2):
        lines = linecache.getlines(file, function.__globals__)
        if node := _find(code, "".join(lines)):
            return Source(file, lines), node
        linecache.checkcache(file)
    if lines:
        raise NoSource(
            f"{file} has changed since `{name}` was defined, so its source is lost",
            "reload the module or restart Python",
        )
    raise NoSource(
        f"Python kept no source for `{name}` (defined in {file}), and kernels are compiled from it",
        "define the function in a file, in IPython or in Jupyter",
    )


@functools.lru_cache(maxsize=256)
def _find(code: CodeType, text: str) -> FunctionNode | None:
    module = _parse(text)
    if module is None:
        return None
    first = code.co_firstlineno
    # An interactive shell compiles each statement alone, which can give other bytecode.
    alone = [s for s in module.body if _first_line(s) <= first <= (s.end_lineno or first)]
    for statements in (*([statement] for statement in alone), module.body):
        namesakes = [each for each in _compiled(statements, code) if each.co_name == code.co_name]
        for each in sorted(namesakes, key=lambda each: each != code):
            node = _node_of(each, statements)
            if node and _same(each, code, node):
                return node
    return None


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> ast.Module | None:
    try:
        return syntax.parse(text)
    except (SyntaxError, ValueError):
        return None


def _compiled(statements: list[ast.stmt], like: CodeType) -> Iterator[CodeType]:
    import __future__

    flags = like.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(ast.Module(statements, []), "", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return
    pending = [module]
    while pending:
        yield (code := pending.pop())
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def _node_of(code: CodeType, statements: list[ast.stmt]) -> FunctionNode | None:
    nodes = [
        node
        for statement in statements
        if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0)
        for node in ast.walk(statement)
        if isinstance(node, FunctionNode)
        and _first_line(node) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(nodes) > 1:
        # Lambdas on one line differ in the columns of their bodies.
        spans = set(code.co_positions())
        bodies = [(node, node.body) for node in nodes if isinstance(node, ast.Lambda)]
        nodes = [
            node
            for node, body in bodies
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans
        ]
    return nodes[0] if nodes else None


def _same(fresh: CodeType, loaded: CodeType, node: FunctionNode) -> bool:
    if _exact(fresh) == _exact(loaded):
        return True
    # pytest rewrites assertions on import, so there only the rest can be compared.
    asserts = [each for each in ast.walk(node) if isinstance(each, ast.Assert)]
    skipped = {n for each in asserts for n in range(each.lineno, (each.end_lineno or 0) + 1)}
    rewritten = "@pytest_ar" in repr(_exact(loaded))
    return rewritten and _outline(fresh, skipped) == _outline(loaded, skipped)


def _exact(code: CodeType) -> tuple[object, ...]:
    constants = [_exact(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _outline(code: CodeType, skipped: set[int]) -> set[object]:
    """Each name, constant and operator with its position, but for those on the skipped lines."""
    outline: set[object] = set()
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            outline |= _outline(step.argval, skipped)
        elif step.positions and step.positions.lineno not in skipped:
            is_plain = step.opname.endswith(("_OP", "_GLOBAL", "_ATTR", "_METHOD", "STORE_FAST"))
            is_number = step.opname in LOADS_OF_CONSTANTS and step.argval is not None
            if is_plain or is_number:
                outline.add((step.positions, repr(step.argval)))
    return outline
