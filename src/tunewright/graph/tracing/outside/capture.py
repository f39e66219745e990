"""The one step through which a traced function sees any value from outside, watched from then on.

Immutable values and pure callables pass as they are. Arrays become inputs, read by reference.
Lists, dicts and sets become private copies. Anything else is seen through a proxy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tunewright.graph.tracing import library
from tunewright.graph.tracing.memory import Buffer
from tunewright.graph.tracing.recording import current, refuse
from tunewright.graph.tracing.stand_ins.arrays import ArrayTracer
from tunewright.graph.tracing.stand_ins.operands import captured_input
from tunewright.graph.tracing.structure import make_container
from tunewright.runtime.residence.foreign import stays_put
from tunewright.runtime.residence.placement import adopted
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.purity import (
    is_immutable,
    is_plain_named_tuple,
    is_pure,
    is_scalar_type,
)
from tunewright.support.watch import CallWatch, ItemWatch, LayoutWatch, item_of, unchanged


def capture(value: Any, name: str) -> Any:
    """What the function sees of a value. The name is the function's own spelling of it."""
    # Proxies pass all that they read back through this step.
    from tunewright.graph.tracing.outside.proxies import Proxy

    recording = current()
    if id(value) in recording.stand_ins:
        return recording.stand_ins[id(value)][1]
    if id(value) in library.STAND_INS:
        return remember(value, library.STAND_INS[id(value)])
    if is_immutable(value) or is_pure(value):
        return value
    kind = type(value)
    if kind in ARRAY_TYPES:
        return remember(value, _array(value, name))
    if (array := adopted(value, name)) is not value:
        recording.watches[id(value), "place"] = stays_put(value, array)
        return remember(value, _array(array, name))
    if kind in (list, dict, set):
        return _private_copy(value, name)
    if kind is tuple or is_plain_named_tuple(kind):
        recording.count_steps(len(value))
        items = [capture(item, f"{name}[{index}]") for index, item in enumerate(value)]
        return remember(value, make_container(kind, None, items))
    if is_scalar_type(value):
        # Its proxy lets `np.float32(x)` be traced, but would fail `x.dtype.type is np.float32`.
        if recording.compares_identity:
            return value
        recording.replaced_types = True
    return remember(value, Proxy(value, name))


def remember(value: Any, stand_in: Any) -> Any:
    current().stand_ins[id(value)] = (value, stand_in)
    return stand_in


def read_item(mapping: dict[str, Any], key: str) -> Any:
    """The value under the key, or `ABSENT`, which from now on must stay so."""
    value = item_of(mapping, key)
    current().watches[id(mapping), key] = ItemWatch(mapping, key, value)
    return value


def watch(owner: object, aspect: str, holds: Callable[[], bool]) -> None:
    current().watches[id(owner), aspect, CallWatch] = CallWatch(holds)


def protect_argument(container: Any) -> None:
    """Containers among the arguments are rebuilt, so a change to one would be lost."""
    kind = type(container)
    if kind is list or kind is dict:
        current().copies[id(container)] = (unchanged(container), f"a {kind.__name__} argument")
    elif kind is not tuple and not is_plain_named_tuple(kind):
        refuse(f"{kind.__name__}, a named tuple with methods of its own, is not compiled")


def _array(array: Any, name: str) -> ArrayTracer:
    if type(array) is np.ndarray:
        layout = array.dtype, array.shape, array.strides
        current().watches[id(array), LayoutWatch] = LayoutWatch(array, layout)
    node = captured_input(array, name)
    return ArrayTracer(Buffer(node, captured=array, origin=node), array.strides)


def _private_copy(container: Any, name: str) -> Any:
    current().count_steps(len(container))
    watch(container, "items", unchanged(container))
    copy = remember(container, type(container)())
    if type(container) is dict:
        for key, item in container.items():
            label = repr(key) if is_immutable(key) else "..."
            copy[capture(key, name)] = capture(item, f"{name}[{label}]")
    elif type(container) is list:
        copy.extend(capture(item, f"{name}[{index}]") for index, item in enumerate(container))
    else:
        copy.update(capture(item, name) for item in container)
    current().copies[id(copy)] = (unchanged(copy), name)
    return copy
