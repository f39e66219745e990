"""Traces a pure function that is not compiled as a `host` node: one step, which NumPy runs."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.hosted.host_table import HOST_METHODS, HOST_STEPS, SCIPY_MODULES, Rule
from tunewright.graph.tracing.recording import catches_errors, current, refuse
from tunewright.graph.tracing.registry import HANDLERS, IN_NUMPY, dispatch, not_compiled
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer, fresh
from tunewright.graph.tracing.stand_ins.operands import all_in_c_order, as_array, exact_result
from tunewright.graph.tracing.stand_ins.scalars import NumberTracer, pin
from tunewright.graph.tracing.stand_ins.values import are_constants, on_values, value_of
from tunewright.graph.tracing.structure import make_container
from tunewright.ir.dtypes import BOOL
from tunewright.runtime.host_step import WrongGuess
from tunewright.support.purity import is_immutable

if TYPE_CHECKING:
    from tunewright.graph.tracing.hosted.host_call import HostCall, Outline

_BY_KEYWORD = {inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY}


def expect(flag: Node, reason: str) -> Node | None:
    """Guesses that a 0-d bool is true. If it is not when the plan runs, NumPy takes the call.

    Whatever rests on the guess must depend on the node given back, which is true once checked.
    None means that the flag is known to be false.
    """
    if current().cutter or _has_written():
        return emit.constant(True, BOOL) if value_of(fresh(flag), reason) else None
    from tunewright.graph.tracing.hosted.host_call import HostCall, Operand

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


def scipy_step_name(function: Any) -> str | None:
    """The name under which one of SciPy's functions is a step, if it is."""
    for home in SCIPY_MODULES:
        name = f"{home}.{getattr(function, '__name__', '')}"
        if name in HOST_STEPS and home in sys.modules and _named(name) is function:
            return name
    return None


def _named(name: str) -> Any:
    home, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(home.replace("np", "numpy", 1)), attribute)


@functools.cache
def _signature(function: Callable[..., Any], rule: Rule) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Older NumPy's C functions have none. Those here take their data first.
        (data,) = rule.data
        rest = inspect.signature(lambda *args, **kwargs: None).parameters.values()
        first = inspect.Parameter(data, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return inspect.Signature([first, *rest])


def _function_step(name: str, rule: Rule, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    function = _named(name)
    bound = _signature(function, rule).bind(*args, **kwargs)
    given, parameters = bound.arguments, bound.signature.parameters
    overwrites = any(value for key, value in given.items() if key.startswith("overwrite"))
    if overwrites or any(given.get(key) is not None for key in ("out", "output")):
        refuse(reason)
    if type(given.get("bins")) is str:  # It names a rule, by which values decide the count.
        return on_values(reason, function, *args, **kwargs)
    if {parameter.kind for parameter in parameters.values()} <= _BY_KEYWORD:
        args, kwargs = (), {key: value for key, value in given.items() if key != "out"}
    places = [n for n, key in enumerate(parameters) if key in rule.data]
    return _step(name, function, rule, reason, args, kwargs, {*places, *rule.data})


def _ufunc_step(reason: str, ufunc: np.ufunc, /, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.pop("out", None)
    homes = (np, sys.modules.get("scipy.special"))
    is_known = any(getattr(home, ufunc.__name__, None) is ufunc for home in homes)
    if not is_known or ufunc.signature or "where" in kwargs or (outs and ufunc.nout > 1):
        refuse(reason)
    # An integer to a negative power is an error.
    rule = Rule(frozenset(), may_raise=ufunc is np.power, takes_out=not kwargs)
    made = _step(ufunc.__name__, ufunc, rule, reason, inputs, kwargs, range(len(inputs)))
    if not outs or outs[0] is None:
        return made
    return exact_result(as_array(made).node, [made], outs)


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
    from tunewright.graph.tracing.hosted.host_call import HostCall, Operand, outline_of

    # A plan's error would come too late for a handler, and too early for what has been written.
    needs_values = rule.may_raise and bool(current().cutter or catches_errors() or _has_written())
    operands: list[Any] = []

    def operand(value: Any) -> Any:
        is_sequence = type(value) in (list, tuple)
        if is_sequence and function is np.lexsort:  # Its keys keep their own dtypes.
            return tuple(map(operand, value))
        operands.append(as_array(value) if is_sequence else value)
        return Operand(len(operands) - 1, operands[-1].__class__)

    def argument(key: int | str, value: Any) -> Any:
        nonlocal needs_values
        if key in data and _is_data(key, value):
            return operand(value)
        value = pin(value)
        needs_values = needs_values or not _is_fixed(value)
        return value

    fixed = tuple(argument(*pair) for pair in enumerate(args))
    options = tuple((key, argument(key, value)) for key, value in kwargs.items())
    arrays = list(map(as_array, operands))
    if needs_values or are_constants(arrays) or not all(array.size for array in arrays):
        return on_values(reason, function, *args, **kwargs)
    call = HostCall(name, function, fixed, options, repr((fixed, options)), rule.takes_out)
    try:
        outline = outline_of(call, tuple((array.shape, array.dtype) for array in arrays))
    except Exception:
        refuse(reason)
    made = _parts(replace(call, results=outline.results), outline, arrays, rule, reason)
    parts = [
        new if n is None else operands[n] for new, n in zip(made, outline.operands, strict=True)
    ]
    return make_container(outline.container, None, parts) if outline.container else parts[0]


def _parts(
    call: HostCall, outline: Outline, arrays: list[ArrayTracer], rule: Rule, reason: str
) -> list[ArrayTracer]:
    recording = current()
    if any(0 in shape for shape, _ in outline.results):
        refuse(reason)
    host = emit.node("host", [array.node for array in arrays], (), BOOL, call)
    c_order = outline.in_c_order and all_in_c_order(arrays)
    parts = []
    for number, (shape, dtype) in enumerate(outline.results):
        node = emit.node("part", [host], shape, emit.supported(dtype), number)
        parts.append(fresh(node, c_order=c_order, is_scalar=outline.scalars[number]))
    if not recording.cutter:
        recording.host_steps[host] = reason
        recording.fallible += [host] if rule.may_raise else []
    return parts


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
