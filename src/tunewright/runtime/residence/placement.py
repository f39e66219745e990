"""Where arrays are, where a call on them runs, and how to put one somewhere else."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.at_home import HOME_COPY
from tunewright.backends.protocol import Memory
from tunewright.ir.dtypes import COMPLEX64, COMPLEX128, DTYPES, DType, is_half
from tunewright.runtime.devices import DLPACK_DEVICES, backend_for, check_device
from tunewright.support.errors import DeviceError, UnfitTensorError

HOST = "cpu"
_COMMON = frozenset({np.ndarray, DeviceArray, float, int, bool, str, type(None)})


def device_of(value: Any) -> str | None:
    """None for what is no array, or lies where Tunewright does not reach."""
    if type(value) is DeviceArray:
        return value.memory.device
    if isinstance(value, np.ndarray):
        return HOST
    if not hasattr(type(value), "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except (BufferError, RuntimeError, TypeError, ValueError):
        return None
    name = DLPACK_DEVICES.get(int(kind))
    return f"{name}:{number}" if number and name not in (HOST, None) else name


def is_tensor(value: Any) -> bool:
    return type(value) not in _COMMON and isinstance(
        value, getattr(sys.modules.get("torch"), "Tensor", ())
    )


def is_host_tensor(value: Any) -> bool:
    return is_tensor(value) and device_of(value) in (HOST, None)


def adopted(value: Any, name: str = "a tensor") -> Any:
    """A tensor, or another library's array on a GPU, as one of ours, without a copy.

    All else stays as it is. The name is for messages.
    """
    if type(value) in _COMMON:
        return value
    try:
        if (device := device_of(value)) not in (HOST, None):
            return memory_of(device).adopt(value)
        if not is_tensor(value):
            return value
        from tunewright.runtime.residence.tensors import adopt

        array = adopt(value)
    except (DeviceError, UnfitTensorError) as problem:
        problem.args = (re.sub("^a tensor(?! on)", lambda _: name, str(problem)),)
        raise
    if array.base is not None:
        # A tensor can be given other memory in place, but its detached twin holds on to this.
        array.base.owner = value.detach()  # type: ignore[attr-defined]
    return array


def memory_of(device: str | None) -> Memory:
    memory = backend_for(device).memory()
    assert memory is not None
    return memory


def device_for(
    function: str,
    requested: str | None,
    arguments: Iterable[tuple[str, Any]],
    captured: Iterable[tuple[str, Any]] = (),
) -> str | None:
    """Where a call runs, given its values by name. Captured NumPy arrays can go anywhere."""
    places = [(name, device) for name, value in arguments if (device := device_of(value))]
    if all(device == HOST for _, device in places) and requested:
        places = []
    places += [(n, array.memory.device) for n, array in captured if type(array) is DeviceArray]
    if HOME_COPY.get():  # A fallback's arguments have come home, but not what it captures.
        places = [place for place in places if place[1] != HOST]
    if not places:
        return requested
    name, device = places[0]
    for other, elsewhere in places:
        if elsewhere != device:
            raise DeviceError(
                f"{function} has {name} on {device} and {other} on {elsewhere}; move one of them "
                "with tw.to_device"
            )
    if requested not in (None, device, f"{device}:0", device.partition(":")[0]):
        raise DeviceError(f"{function} runs on {requested}, and {name} is on {device}")
    return device


def is_storable(dtype: DType) -> bool:
    return dtype in (*DTYPES, COMPLEX64, COMPLEX128) or is_half(dtype)


def to_device(x: Any, device: str) -> Any:
    """The array on a device, where it stays between calls. `np.asarray` brings it home.

    An array that is there already is not copied. For the CPU, the result is a NumPy array.
    """
    from tunewright.runtime.residence.staging import upload_dense

    if not isinstance(device, str):
        raise DeviceError(f"to_device takes a device's name, not {device!r}")
    check_device(device)
    memory, array = backend_for(device).memory(), adopted(x)
    if type(array) is DeviceArray and array.memory is memory:
        # A tensor can be given other memory in place, but its detached twin holds on to this.
        return adopted(x.detach()) if hasattr(x, "detach") else array
    at_home = np.asarray(array)
    if not is_storable(at_home.dtype):
        raise TypeError(
            "to_device takes bool, integers and floats of up to 64 bits, and complex numbers of "
            f"such floats, not {at_home.dtype}"
        )
    return at_home if memory is None else upload_dense(memory, at_home)
