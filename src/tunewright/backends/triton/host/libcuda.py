"""The calls of NVIDIA's driver that are made directly."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_ulonglong, c_void_p
from typing import Any

_HANDLE = POINTER(c_void_p)
_SIGNATURES: dict[str, list[Any]] = {
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuModuleLoadData": [_HANDLE, c_char_p],
    "cuModuleGetFunction": [_HANDLE, c_void_p, c_char_p],
    "cuFuncGetAttribute": [POINTER(c_int), c_int, c_void_p],
    "cuFuncSetAttribute": [c_void_p, c_int, c_int],
    "cuStreamCreate": [_HANDLE, c_uint],
    "cuStreamDestroy_v2": [c_void_p],
    "cuStreamBeginCapture_v2": [c_void_p, c_int],
    "cuStreamEndCapture": [c_void_p, _HANDLE],
    "cuGraphInstantiateWithFlags": [_HANDLE, c_void_p, c_ulonglong],
    "cuGraphLaunch": [c_void_p, c_void_p],
    "cuGraphDestroy": [c_void_p],
    "cuGraphExecDestroy": [c_void_p],
}


@functools.cache
def libcuda() -> ctypes.CDLL:
    library = ctypes.CDLL("libcuda.so.1")
    for name, parameters in _SIGNATURES.items():
        getattr(library, name).argtypes = parameters
    return library


def check(status: int) -> None:
    if status:
        text = c_char_p()
        libcuda().cuGetErrorString(status, byref(text))
        raise RuntimeError(text.value.decode() if text.value else f"CUDA error {status}")


def ask(call: Any, kind: Any, *arguments: Any) -> Any:
    """What a call leaves in its first parameter."""
    answer = kind()
    check(call(byref(answer), *arguments))
    return answer.value
