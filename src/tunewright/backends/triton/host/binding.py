"""Turns a dispatch into the arguments of a launcher."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tunewright.backends.arrays import DeviceArray, byte_span
from tunewright.backends.gpu.script import Dispatch
from tunewright.backends.triton.host.compiler import (
    ALIGNED_KINDS,
    DIVISIBLE,
    NEAR,
    Facts,
    divisor,
)
from tunewright.backends.triton.launch_record import Function, Parameter

STREAM_AT, PARAMETERS_AT = 1, 2
"""Positions among the launcher's arguments."""


class Entry(NamedTuple):
    """A function that is compiled for some facts and loaded on the device."""

    launcher: Callable[..., object]
    """Takes the number of groups, the stream and the function's arguments."""
    registers: int = 0
    shared_bytes: int = 0
    kernel: Any = None
    """Triton may unload the code when this is dropped."""


def array_of(parameter: Parameter, dispatch: Dispatch) -> DeviceArray:
    array = (
        dispatch.mailbox if parameter.kind == "mailbox" else dispatch.arguments[parameter.argument]
    )
    assert array is not None
    return array


def value_of(parameter: Parameter, dispatch: Dispatch) -> Any:
    """For every kind but `scratch`, whose memory the caller allocates."""
    match parameter.kind:
        case "pointer" | "mailbox":
            array = array_of(parameter, dispatch)
            return array.buffer.pointer + array.offset
        case "stride":
            array = array_of(parameter, dispatch)
            return array.strides[parameter.number] // array.dtype.itemsize
        case "tiles":
            return dispatch.tiles[parameter.number]
        case "divides":
            return int(dispatch.arguments[parameter.argument]) % parameter.number == 0
        case "scratch_size":
            return parameter.scratch_elements(dispatch.arguments)
    scalar = dispatch.arguments[parameter.argument]
    if parameter.type.startswith(("fp", "bf")):
        return float(scalar)
    # Triton 3.6 parses an int8 as an unsigned byte.
    return int(scalar) & 0xFF if parameter.type == "i8" else int(scalar)


def scratch_bytes(parameter: Parameter, dispatch: Dispatch, groups: int) -> int:
    return groups * parameter.scratch_elements(dispatch.arguments) * parameter.item_bytes


def facts_of(function: Function, dispatch: Dispatch, values: Sequence[Any], amd: bool) -> Facts:
    facts = []
    for parameter, value in zip(function.parameters, values, strict=True):
        if parameter.kind == "divides":
            divisible = value
        else:
            divisible = parameter.kind in ALIGNED_KINDS and not value % divisor(function, parameter)
        near = amd and parameter.kind == "pointer" and _is_near(array_of(parameter, dispatch))
        facts.append(DIVISIBLE * divisible | NEAR * near)
    return tuple(facts)


def _is_near(array: DeviceArray) -> bool:
    low, high = byte_span(array.shape, array.strides, array.dtype.itemsize)
    return low == 0 and high < 2**31
