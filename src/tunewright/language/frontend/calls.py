"""Calls: of the library, of pure functions on constants, and of helpers, which are inlined."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from tunewright.language.frontend import syntax
from tunewright.language.frontend.context import RESULT, Closure, Context, Frame, usable
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.library import find_function, find_method
from tunewright.language.frontend.source import FunctionNode, NoSource, find_source
from tunewright.language.frontend.values import Method, derived, describe, is_static, plain
from tunewright.support import purity

_Kind = inspect.Parameter
_PURE_OWNERS = (str, tuple, dict, int, float, np.generic)
_MAKERS_OF_TILES = (np.zeros, np.ones, np.empty, np.full, np.arange)
_HIGHER_ORDER = (map, filter)


def call(cx: Context, function: Any, arguments: list[Any], named: dict[str, Any]) -> Any:
    if isinstance(function, Method):
        arguments = [function.owner, *arguments]
        return _library(cx, find_method(function.name), function.name, arguments, named)
    if isinstance(function, Closure):
        frame = function.frame
        defaults = (function.defaults, function.keyword_defaults)
        inner = Frame(getattr(function.node, "name", "lambda"), frame.source, frame.function, set())
        inner.enclosing = frame
        return _inline(cx, inner, function.node, _bound(function.node, defaults, arguments, named))
    if isinstance(function, functools.partial):
        fixed, keywords = cx.outside.admit((function.args, function.keywords), "argument")
        return call(cx, function.func, [*fixed, *arguments], keywords | named)
    if isinstance(getattr(function, "__self__", None), list):
        raise Mistake(
            "a list has no methods in a kernel", "write `items = [*items, new]` to append"
        )
    if isinstance(function, MethodType) and not _is_random(function):
        return call(cx, function.__func__, [function.__self__, *arguments], named)
    if _is_pure(function) and is_static([*arguments, *named.values()]):
        with np.errstate(all="ignore"):
            return _constant(cx, derived(function(*map(plain, arguments), **named), arguments))
    if lowering := find_function(function):
        return _library(cx, lowering, function.__name__, arguments, named)
    if isinstance(function, type) and purity.is_named_tuple(function):
        return function(*arguments, **named)
    if hasattr(function, "_traced_function"):
        return call(cx, function._traced_function, arguments, named)
    if isinstance(function, FunctionType) and not _is_foreign(function):
        frame, node = open_function(function)
        given = (function.__defaults__ or (), dict(function.__kwdefaults__ or {}))
        admitted = cx.outside.admit(given[0], "default")
        keywords = {name: cx.outside.admit(value, name) for name, value in given[1].items()}
        return _inline(cx, frame, node, _bound(node, (admitted, keywords), arguments, named))
    cure = "use a function that the kernel reference lists, or a plain Python helper"
    if _is_random(function):
        cure = "draw with tw.random(seed, counter) or tw.normal(seed, counter)"
    raise Mistake(f"{describe(function)} cannot be called in a kernel", cure)


def _is_random(function: Any) -> bool:
    homes = (function, type(getattr(function, "__self__", None)))
    modules = (f"{getattr(home, '__module__', '')}." for home in homes)
    return any(module.startswith(("numpy.random.", "random.")) for module in modules)


def open_function(function: FunctionType) -> tuple[Frame, FunctionNode]:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise Mistake(
            f"`{function.__name__}` is a generator or a coroutine", "make it a plain function"
        )
    try:
        source, node = find_source(function)
    except NoSource as missing:
        raise Mistake(*missing.args) from None
    return Frame(function.__name__.strip("<>"), source, function, set()), node


def run_function(cx: Context, node: FunctionNode, parameters: dict[str, Any]) -> Any:
    """Runs the body in the present frame."""
    if isinstance(node, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        body = node.body
    cx.frame.local_names = {*parameters, *syntax.assigned_names(body)}
    cx.variables.update(parameters)
    cx.run([*body, ast.copy_location(ast.Return(None), body[-1])])
    return usable(cx.variables.get(RESULT))


def _inline(cx: Context, frame: Frame, node: FunctionNode, parameters: dict[str, Any]) -> Any:
    if node in cx.inlining:
        raise Mistake(f"`{frame.name}` calls itself, so it cannot be inlined", "write it as a loop")
    outer, frame.caller = cx.frame, cx.place
    cx.frame = frame
    cx.inlining.append(node)
    try:
        return run_function(cx, node, parameters)
    finally:
        cx.frame = outer
        cx.inlining.pop()


def _bound(
    node: FunctionNode,
    defaults: tuple[Any, dict[str, Any]],
    given: list[Any],
    named: dict[str, Any],
) -> dict[str, Any]:
    spec = node.args
    positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    values = dict(zip(reversed(positional), reversed(defaults[0]), strict=False)) | defaults[1]
    groups = (
        (spec.posonlyargs, _Kind.POSITIONAL_ONLY),
        (spec.args, _Kind.POSITIONAL_OR_KEYWORD),
        (filter(None, [spec.vararg]), _Kind.VAR_POSITIONAL),
        (spec.kwonlyargs, _Kind.KEYWORD_ONLY),
        (filter(None, [spec.kwarg]), _Kind.VAR_KEYWORD),
    )
    signature = inspect.Signature(
        [
            inspect.Parameter(each.arg, kind, default=values.get(each.arg, _Kind.empty))
            for group, kind in groups
            for each in group
        ]
    )
    bound = _checked(signature, getattr(node, "name", "lambda"), given, named)
    bound.apply_defaults()
    return bound.arguments


def _checked(
    signature: inspect.Signature, name: str, given: list[Any], named: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*given, **named)
    except TypeError as error:
        names = ", ".join(signature.parameters)
        raise Mistake(
            f"wrong arguments for `{name}`: {error}", f"call it as {name}({names})"
        ) from None


def _library(
    cx: Context, lowering: Callable[..., Any], name: str, given: list[Any], named: dict[str, Any]
) -> Any:
    _checked(inspect.signature(functools.partial(lowering, cx)), name, given, named)
    return lowering(cx, *given, **named)


def _is_pure(function: Any) -> bool:
    if any(function is each for each in (*_MAKERS_OF_TILES, *_HIGHER_ORDER)):
        return False
    if isinstance(getattr(function, "__self__", None), _PURE_OWNERS):
        return not isinstance(function.__self__, dict) or function.__name__ in ("get", "items")
    tests = (
        purity.is_pure,
        purity.is_math_function,
        purity.is_scalar_type,
        purity.is_numpy_function,
    )
    return any(test(function) for test in tests)


def _is_foreign(function: FunctionType) -> bool:
    """Inlining it would end in an error at a line that is not the user's."""
    return str(function.__module__).partition(".")[0] in ("numpy", "scipy", "random")


def _constant(cx: Context, result: Any) -> Any:
    if isinstance(result, np.ndarray):
        if not result.ndim:
            return result[()]
        return cx.outside.table(result)
    if isinstance(result, enumerate | zip | reversed):
        return list(result)
    return result
