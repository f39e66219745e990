"""What needs an array's values. That ends a whole trace, and in a segmented call, a segment."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.tracing import emit
from tunewright.graph.tracing.hosted.host_table import OF_VALUES
from tunewright.graph.tracing.library.constants import known_value, table
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.registry import HANDLERS, IN_NUMPY, not_compiled
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.scalars import pin
from tunewright.graph.tracing.structure import make_container
from tunewright.support.purity import is_immutable, is_named_tuple

_MOST_FOLDED = 500


def value_of(tracer: ArrayTracer, reason: str) -> Any:
    """What it stands for, as a NumPy scalar or a read-only array."""
    return _values_of([tracer], reason)[0]


def on_values(reason: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs a pure function, which gives no view of an operand, on the operands' values."""
    if kwargs.get("out") is not None:
        refuse(reason)
    tracers = list(_tracers_in([*args, *kwargs.values()]))
    values = _values_of(tracers, reason)
    returned = _called(function, args, kwargs, tracers, values)
    operands = [each for each in (*values, *args) if type(each) is np.ndarray]

    def traced(value: Any) -> Any:
        if type(value) is tuple or is_named_tuple(type(value)):
            return make_container(type(value), None, list(map(traced, value)))
        if type(value) is not np.ndarray:
            return value
        if any(np.may_share_memory(value, each) for each in operands):
            refuse(reason)
        own = value if value.flags.owndata else value.copy(order="K")
        if current().cutter is None:
            return ArrayTracer(Buffer(table(own).node), value.strides)
        node = Node("known", (), own.shape, emit.supported(own.dtype), own)
        return ArrayTracer(Buffer(node), value.strides)

    return traced(returned)


def are_constants(values: Iterable[Any]) -> bool:
    """Whether the arrays among them are plainly made from constants alone, and there are some."""
    own = current().constants
    pending = [tracer.node for tracer in _tracers_in(values)]
    seen = set(pending)
    while pending and len(seen) < _MOST_FOLDED:
        node = pending.pop()
        if not node.operands and node.op not in ("constant", "iota") and node not in own.values():
            return False
        pending += set(node.operands) - seen
        seen.update(node.operands)
    return bool(seen) and not pending


def print_later(*values: Any, **options: Any) -> None:
    """The text waits for the end of the call, since until then NumPy may start it over."""
    cutter = current().cutter
    is_to_stdout = options.pop("file", None) is None
    if cutter is None or not is_to_stdout:
        refuse("calling print is not compiled", segmentable=is_to_stdout)
    print(*values, **options, file=cutter.printed)


def _values_of(tracers: list[ArrayTracer], reason: str) -> list[Any]:
    if cutter := current().cutter:
        return list(map(_seen_as, tracers, cutter.values([each.node for each in tracers])))
    if tracers and not are_constants(tracers):
        refuse(reason, segmentable=True)
    return [_seen_as(tracer, known_value(tracer)) for tracer in tracers]


def _seen_as(tracer: ArrayTracer, array: Any) -> Any:
    if tracer.is_scalar:
        return array[()]
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def _tracers_in(values: Any) -> Iterator[ArrayTracer]:
    for value in values:
        if type(value) is ArrayTracer:
            yield value
        elif type(value) in (list, tuple):
            yield from _tracers_in(value)
        elif type(value) is slice:
            yield from _tracers_in((value.start, value.stop, value.step))


def _called(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    tracers: list[ArrayTracer],
    values: list[Any],
) -> Any:
    by_id = dict(zip(map(id, tracers), values, strict=True))

    def real(value: Any) -> Any:
        kind = type(value)
        if kind is ArrayTracer:
            return by_id[id(value)]
        if kind is list or kind is tuple:
            return kind(map(real, value))
        if kind is slice:
            return slice(*real((value.start, value.stop, value.step)))
        value = pin(value)
        if not (is_immutable(value) or type(value) in (np.ndarray, type)):
            refuse(f"an operand of type {value.__class__.__name__} is not compiled")
        return value

    return function(*real(args), **{key: real(value) for key, value in kwargs.items()})


def _of_values(name: str, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    owner, _, path = name.partition(".")
    if owner == "np":
        function = operator.attrgetter(path)(np)
    else:

        def function(array: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(array, path)(*args, **kwargs)

    return on_values(f"{name} needs an array's values", function, *args, **kwargs)


def _as_numpy(x: Any, dtype: Any = None, copy: bool | None = None) -> Any:
    """The copy is read-only unless it was asked for, since a write would not reach the array."""
    array = np.array(value_of(x, "an array is passed to an operation that is not compiled"), dtype)
    array.flags.writeable = bool(copy)
    return array


_BRANCH = "a branch on an array's values is not compiled"
_NUMBER = "an array's value is needed as a Python number"
_TEXT = "an array's values are needed as text"
_CONVERSIONS: dict[str, tuple[Callable[..., Any], ...]] = {
    _BRANCH: (bool, operator.contains),
    _NUMBER: (int, float, complex, operator.index, round, math.trunc, hash),
    _TEXT: (repr, str, format),
}

HANDLERS["ndarray.__array__"] = _as_numpy
for _reason, _functions in _CONVERSIONS.items():
    for _function in _functions:
        HANDLERS[f"ndarray.__{_function.__name__}__"] = partial(on_values, _reason, _function)
for _name in OF_VALUES:
    IN_NUMPY[_name] = partial(_of_values, _name)
    if _name.startswith("ndarray."):
        HANDLERS.setdefault(_name, not_compiled)
