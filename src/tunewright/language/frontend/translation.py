"""Translates a kernel for one combination of argument types."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from tunewright.ir.analysis import ancestors, written_arrays
from tunewright.ir.nodes import Block, Loop, Print, Store, Value, walk
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.language.frontend.calls import open_function, run_function
from tunewright.language.frontend.context import Context
from tunewright.language.frontend.errors import Mistake
from tunewright.language.frontend.records import Argument, ArrayType, ScalarType, Translation
from tunewright.language.frontend.statements import execute
from tunewright.language.frontend.values import Tile, working_dtype
from tunewright.language.intrinsics import Const


def constant_parameters(function: Callable[..., Any]) -> frozenset[str]:
    """The parameters that are annotated `tw.Const`."""

    def is_const(annotation: object) -> bool:
        if not isinstance(annotation, str):
            return annotation is Const
        name = annotation.strip("'\" ").partition("[")[0]
        alias = getattr(function, "__globals__", {}).get(name)
        return alias is Const or bool(re.fullmatch(r"(\w+\.)*Const", name))

    annotations = inspect.get_annotations(function)
    return frozenset(name for name, annotation in annotations.items() if is_const(annotation))


def translate(
    function: Callable[..., Any], arguments: Mapping[str, Argument], choices: Sequence[int] = ()
) -> Translation:
    """`choices` picks an option of each `tw.choice` by index. Raises `CompileError`."""
    try:
        return _translate(function, arguments, choices)
    except Mistake as mistake:
        error = mistake.for_user()
    except RecursionError:
        cure = "split it into helpers or loops"
        error = Mistake(f"`{function.__name__}` is nested too deeply to compile", cure).for_user()
    # Raised out here, it has none of the front end's frames in its traceback.
    raise error


def _translate(
    function: Callable[..., Any], arguments: Mapping[str, Argument], choices: Sequence[int]
) -> Translation:
    if not isinstance(function, FunctionType):
        raise Mistake(f"{function!r} is not a Python function", "write the kernel with `def`")
    frame, node = open_function(function)
    cx = Context(frame, node, choices, execute)
    parameters: dict[str, Any] = {}
    for name, given in arguments.items():
        if isinstance(given, ArrayType):
            same = given.same_as
            parameters[name] = (
                replace(parameters[same], alias=name) if same else cx.outside.declare(name, given)
            )
        elif isinstance(given, ScalarType):
            scalar = cx.builder.scalar(name, given.dtype)
            cx.axes.samples[scalar] = given.sample
            value = cx.builder.cast(scalar, working_dtype(given.dtype))
            parameters[name] = Tile(value, weak=given.weak)
    for name, given in arguments.items():
        if not isinstance(given, ArrayType | ScalarType):
            parameters[name] = cx.outside.admit(given.value, name)
    run_function(cx, node, parameters)
    definition = remove_dead_values(cx.builder.finish())
    if not any(isinstance(each, Store | Print) for each in walk(definition.body)):
        for name, place in cx.rebound.items():
            raise Mistake(
                f"this kernel writes nothing: the assignment only rebinds the name `{name}`",
                f"assign to the array's elements, as in {name}[i] = ...",
                place,
            )
    return Translation(
        definition,
        tuple(cx.outside.watches.values()),
        tuple(cx.outside.captured.values()),
        frozenset(array.name for array in written_arrays(definition.body)),
        tuple(cx.choices),
        _sizing_scalars(definition.body),
    )


def _sizing_scalars(body: Block) -> frozenset[str]:
    loops = [each for each in walk(body) if isinstance(each, Loop) and each.parallel]
    bounds: list[Value] = [bound for loop in loops for bound in loop.operands]
    parts = ancestors(bounds, lambda _: True)
    return frozenset(part.attribute for part in parts if part.op == "scalar")
