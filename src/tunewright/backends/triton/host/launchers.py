"""Loads what Triton has compiled on the current device, and gives the function that launches it.

Triton builds a launcher for each signature with the system's C compiler. On NVIDIA's GPUs the
driver is called directly, which needs no compiler and starts sooner.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import c_int, c_void_p
from typing import Any

from triton.runtime import driver as triton_driver
from triton.runtime.errors import OutOfResources

from tunewright.backends.triton.host.binding import Entry
from tunewright.backends.triton.host.compiler import with_cache
from tunewright.backends.triton.host.libcuda import ask, check, libcuda
from tunewright.backends.triton.launch_record import Function, Parameter

_MOST_SHARED_BYTES = 97
"""An attribute of a device. The next three are a function's."""
_MOST_THREADS, _REGISTERS, _DYNAMIC_SHARED_BYTES = 0, 4, 8
_NO_CONTEXT = (201, 400)
"""What a launch gives on a thread that has not used the device yet."""

_CONFIGURATION = struct.Struct("7I4xQQI4x")
"""CUlaunchConfig: grid, block, shared bytes, stream, and attributes with their number."""
_SLOT = 8
_FLOATS = {"fp64": "d", "fp32": "f4x", "fp16": "e6x", "bf16": "f4x"}
_TRITONS_OWN = 2
"""Triton appends pointers to two kinds of scratch memory, which our code does not use."""


def through_triton(kernel: Any) -> Entry:
    with_cache(lambda: triton_driver.active)
    run = with_cache(lambda: kernel.run)
    handle, metadata = kernel.function, kernel.packed_metadata

    def launch(groups: int, stream: int, *values: Any) -> None:
        # The three Nones stand for Triton's profiling hooks.
        run(groups, 1, 1, stream, handle, metadata, None, None, None, *values)

    return Entry(launch, kernel.n_regs, kernel.metadata.shared, kernel)


def through_libcuda(kernel: Any, function: Function, index: int) -> Entry:
    """The code is never unloaded, as a graph that the user has captured may hold it."""
    cuda, shared, threads = libcuda(), kernel.metadata.shared, 32 * kernel.metadata.num_warps
    assert not kernel.metadata.global_scratch_size
    device = ask(cuda.cuDeviceGet, c_int, index)
    if shared > (room := ask(cuda.cuDeviceGetAttribute, c_int, _MOST_SHARED_BYTES, device)):
        raise OutOfResources(shared, room, "shared memory")
    context = ask(cuda.cuDevicePrimaryCtxRetain, c_void_p, device)
    check(cuda.cuCtxSetCurrent(context))
    module = ask(cuda.cuModuleLoadData, c_void_p, kernel.asm["cubin"])
    handle = kernel.function = ask(cuda.cuModuleGetFunction, c_void_p, module, kernel.name.encode())
    if threads > (most := ask(cuda.cuFuncGetAttribute, c_int, _MOST_THREADS, handle)):
        raise OutOfResources(threads, most, "threads")
    check(cuda.cuFuncSetAttribute(handle, _DYNAMIC_SHARED_BYTES, shared))
    launch = _launcher(context, c_void_p(handle), function.parameters, threads, shared)
    return Entry(launch, ask(cuda.cuFuncGetAttribute, c_int, _REGISTERS, handle), shared, kernel)


def _launcher(
    context: int, handle: c_void_p, parameters: Sequence[Parameter], threads: int, shared: int
) -> Callable[..., None]:
    cuda = libcuda()
    start = cuda.cuLaunchKernelEx
    layout = struct.Struct(f"={_CONFIGURATION.format}{''.join(map(_slot_format, parameters))}")
    fill = layout.pack_into
    # A bfloat16 is the upper half of a float32. Constants have a slot, but are not passed.
    offsets = [
        _CONFIGURATION.size + _SLOT * position + 2 * (parameter.type == "bf16")
        for position, parameter in enumerate(parameters)
        if parameter.type != "constexpr"
    ] + [layout.size] * _TRITONS_OWN
    spare: list[tuple[Any, Any]] = []
    """Threads that launch at once each need a record of their own."""

    def fresh() -> tuple[Any, Any]:
        record = (ctypes.c_uint64 * (layout.size // _SLOT + 1))()
        addresses = (ctypes.addressof(record) + offset for offset in offsets)
        return record, (c_void_p * len(offsets))(*addresses)

    def launch(groups: int, stream: int, *values: Any) -> None:
        try:
            record, pointers = taken = spare.pop()
        except IndexError:
            record, pointers = taken = fresh()
        fill(record, 0, groups, 1, 1, threads, 1, 1, shared, stream, 0, 0, *values)
        if groups and (status := start(record, handle, pointers, None)):
            if status in _NO_CONTEXT:
                status = cuda.cuCtxSetCurrent(context) or start(record, handle, pointers, None)
            check(status)
        spare.append(taken)

    return launch


def _slot_format(parameter: Parameter) -> str:
    """The driver reads as many of an integer's low bytes as the function declares."""
    return _FLOATS.get(parameter.type) or ("Q" if parameter.type[0] in "*u" else "q")
