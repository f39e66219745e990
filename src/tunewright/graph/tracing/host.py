"""Traces a pure function that is not compiled as a `host` node: one step, which NumPy runs."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.host_call import HostCall, Operand, outline_of, with_results
from tunewright.graph.tracing.host_table import HOST_METHODS, HOST_STEPS, Rule
from tunewright.graph.tracing.operands import all_in_c_order, as_array, exact_result
from tunewright.graph.tracing.recording import catches_errors, current, refuse
from tunewright.graph.tracing.registry import HANDLERS, IN_NUMPY, dispatch, not_compiled
from tunewright.graph.tracing.scalars import NumberTracer, pin
from tunewright.graph.tracing.structure import make_container
from tunewright.graph.tracing.values import are_constants, on_values, value_of
from tunewright.ir.dtypes import BOOL
from tunewright.runtime.host_step import WrongGuess
from tunewright.support.purity import is_immutable

_signature = functools.cache(inspect.signature)


def expect(flag: Node, reason: str) -> Node | None:
    """Guesses that a 0-d bool is true. If it is not when the plan runs, NumPy takes the call.

    Whatever rests on the guess must depend on the node given back, which is true once checked.
    None means that the flag is known to be false.
    """
    if current().cutter or _has_written():
        return emit.constant(True, BOOL) if value_of(fresh(flag), reason) else None
    call = HostCall("a check", _check, (Operand(0, np.ndarray),), (), "", results=(((), BOOL),))
    host = emit.node("host", [flag], (), BOOL, call)
    current().fallible.append(host)
    return emit.node("part", [host], (), BOOL, 0)


def _check(flag: Any) -> Any:
    if not flag:
        raise WrongGuess("a guess about an array's values has failed")
    return np.True_


def _has_written() -> bool:
    """Whether the caller could tell that the function has got this far."""
    recording = current()
    outside = [*recording.arguments, *(seen for _, seen in recording.stand_ins.values())]
    return bool(recording.calls) or any(
        type(each) is ArrayTracer and each.buffer.is_written for each in outside
    )


def _function_step(name: str, rule: Rule, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    function = operator.attrgetter(name.removeprefix("np."))(np)
    bound = _signature(function).bind(*args, **kwargs)
    if bound.arguments.get("out") is not None or bound.arguments.get("overwrite_input"):
        refuse(reason)
    kinds = {parameter.kind for parameter in bound.signature.parameters.values()}
    if kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY}:
        args, kwargs = (), {key: value for key, value in bound.arguments.items() if key != "out"}
    places = [n for n, key in enumerate(bound.signature.parameters) if key in rule.data]
    return _step(name, function, rule, reason, args, kwargs, {*places, *rule.data})


def _ufunc_step(reason: str, ufunc: np.ufunc, /, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.pop("out", None)
    own = getattr(np, ufunc.__name__, None) is ufunc or _is_scipys(ufunc)
    if not own or ufunc.signature or "where" in kwargs or (outs and ufunc.nout > 1):
        refuse(reason)
    # An integer to a negative power is an error.
    rule = Rule(frozenset(), may_raise=ufunc is np.power, takes_out=not kwargs)
    made = _step(ufunc.__name__, ufunc, rule, reason, inputs, kwargs, range(len(inputs)))
    return exact_result(as_array(made).node, [made], outs) if outs and outs != (None,) else made


def _is_scipys(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc


def _step(
    name: str,
    function: Callable[..., Any],
    rule: Rule,
    reason: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    data: Collection[int | str],
) -> Any:
    """`data` are the positions and the keywords of the arguments that may be traced."""
    recording = current()
    given = [*args, *kwargs.values()]
    if NumberTracer not in map(type, given) and are_constants(given):
        return on_values(reason, function, *args, **kwargs)
    # A plan's error would come too late for a handler, and too early for what has been written.
    needs_values = rule.may_raise and (recording.cutter or catches_errors() or _has_written())
    arrays: list[ArrayTracer] = []

    def argument(key: int | str, value: Any) -> Any:
        nonlocal needs_values
        if key in data and _is_data(key, value):
            arrays.append(as_array(value))
            is_array = type(value) in (list, tuple)
            return Operand(len(arrays) - 1, np.ndarray if is_array else value.__class__)
        needs_values = needs_values or not _is_fixed(value := pin(value))
        return value

    fixed = tuple(argument(*pair) for pair in enumerate(args))
    options = tuple((key, argument(key, value)) for key, value in kwargs.items())
    if needs_values or not all(array.size for array in arrays):
        return on_values(reason, function, *args, **kwargs)
    call = HostCall(name, function, fixed, options, repr((fixed, options)), rule.takes_out)
    try:
        outline = outline_of(call, tuple((array.shape, array.dtype) for array in arrays))
    except Exception:
        refuse(reason)
    if not all(np.prod(shape) for shape, _ in outline.results):
        refuse(reason)
    dtypes = [emit.supported(dtype) for _, dtype in outline.results]
    host = emit.node(
        "host", [array.node for array in arrays], (), BOOL, with_results(call, outline)
    )
    recording.host_steps[host] = reason
    if rule.may_raise:
        recording.fallible.append(host)
    c_order = outline.in_c_order and all_in_c_order(arrays)
    parts = [
        fresh(emit.node("part", [host], shape, dtypes[n], n), c_order=c_order, is_scalar=is_scalar)
        for n, ((shape, _), is_scalar) in enumerate(
            zip(outline.results, outline.scalars, strict=True)
        )
    ]
    return make_container(outline.container, None, parts) if outline.container else parts[0]


def _is_data(key: int | str, value: Any) -> bool:
    if key == "bins":  # A number there is a count, and so a shape.
        return getattr(value, "ndim", 0) == 1
    return type(value) in (ArrayTracer, NumberTracer, np.ndarray, list, tuple)


def _is_fixed(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_fixed, value))
    return is_immutable(value) or (type(value) is type and issubclass(value, np.generic))


def _in_place(name: str, reason: str, x: ArrayTracer, /, *args: Any, **kwargs: Any) -> None:
    """`x.sort()` is `x[...] = np.sort(x)`."""
    axis_at = 1 if name == "partition" else 0
    if x.is_scalar or kwargs.get("axis", -1) is None or any(a is None for a in args[axis_at:][:1]):
        refuse(reason)
    dispatch("ndarray.__setitem__", x, ..., IN_NUMPY[f"np.{name}"](reason, x, *args, **kwargs))


IN_NUMPY["ufunc.__call__"] = _ufunc_step
for _name, _rule in HOST_STEPS.items():
    IN_NUMPY[_name] = functools.partial(_function_step, _name, _rule)
for _name in HOST_METHODS:
    IN_NUMPY[f"ndarray.{_name}"] = IN_NUMPY[f"np.{_name}"]
for _name in ("sort", "partition"):
    IN_NUMPY[f"ndarray.{_name}"] = functools.partial(_in_place, _name)
for _name in IN_NUMPY:
    if _name.startswith("ndarray."):
        HANDLERS.setdefault(_name, not_compiled)
