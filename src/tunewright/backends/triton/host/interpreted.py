"""The device under TRITON_INTERPRET=1: CPU tensors, and Triton's interpreter for a launcher."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray
from triton.runtime import interpreter

from tunewright.backends.triton.host import dlpack
from tunewright.backends.triton.host.binding import Entry
from tunewright.backends.triton.host.buffers import Buffer, named_dtype
from tunewright.backends.triton.host.compiler import Facts
from tunewright.backends.triton.host.memory import Launches, SideStream, TorchMemory
from tunewright.backends.triton.interpreter import mended
from tunewright.backends.triton.launch_record import Function
from tunewright.support.errors import InternalError

_KINDS = {"i": "int", "u": "uint", "fp": "float", "bf": "bfloat"}


class InterpreterMemory(TorchMemory):
    surely_resident = 1  # It runs one group after another.
    patience = 4

    def __init__(self, platform: str) -> None:
        super().__init__()
        self.device = platform
        self.place = torch.device("cpu")
        self.tensor_device = -1
        self.dlpack_devices = ((dlpack.CPU, 0),)
        self.target = "sm_80" if platform == "cuda" else "gfx942"
        self.processors = 2  # Few, so that a persistent grid takes several turns on small arrays.
        self.description = "Triton's interpreter"

    def admit(self, module: ModuleType) -> None:
        for function in list(vars(module).values()):
            if isinstance(function, interpreter.InterpretedFunction):
                function.rewrite()  # While the line cache surely holds the source.

    def entry(self, module: ModuleType, function: Function, facts: Facts) -> Entry:
        return Entry(functools.partial(_interpret, module, function))

    def run(self, launches: Launches) -> None:
        for kernel, arguments in launches:
            kernel.enqueue(arguments, 0)

    def time(self, work: Callable[[], object]) -> float:
        start = time.perf_counter_ns()
        work()
        return time.perf_counter_ns() - start

    def borrowing_stream(self) -> None:
        return None

    def resident_groups(self, entry: Entry, warps: int) -> int:
        return self.surely_resident

    def shared_with_host(self, size: int) -> tuple[Buffer, NDArray[np.uint8]]:
        zeros = torch.zeros(size, dtype=torch.uint8)
        return Buffer(zeros.data_ptr(), zeros), zeros.numpy()

    def side_stream(self) -> SideStream:
        return _OwnThread()


class _OwnThread:
    """A launch runs on the thread that makes it."""

    def launch(self, kernel: Any, arguments: Sequence[Any]) -> None:
        kernel.enqueue(arguments, 0)

    def is_idle(self) -> bool:
        return True

    def finish_others(self) -> None:
        pass


def _interpret(module: ModuleType, function: Function, groups: int, _: int, *values: Any) -> None:
    with mended(vars(module)):
        arguments = [
            _typed(value, parameter.type)
            for parameter, value in zip(function.parameters, values, strict=True)
        ]
        try:
            getattr(module, function.name)[groups,](*arguments)
        except interpreter.InterpreterError as problem:
            cause = f"Triton's interpreter failed in {function.name}: {problem}"
            raise InternalError(cause) from problem


def _typed(value: Any, name: str) -> Any:
    """What the launcher would hand the kernel. The interpreter would guess types from values."""
    if name == "constexpr":
        return value
    if name.startswith("*"):
        data = np.array([value], np.uint64)
    elif name in ("i1", "u1"):
        data = np.array([value], np.bool_)
    else:
        kind = name.rstrip("0123456789")
        dtype = named_dtype(_KINDS[kind] + name.removeprefix(kind))
        data = np.array([value]).astype(dtype) if name == "i8" else np.array([value], dtype)
        if kind == "bf":
            data = data.view(np.uint16)
    triton_type = tl.str_to_ty(name, None)
    return tl.tensor(interpreter.TensorHandle(data, triton_type), triton_type)
