"""cuBLAS or hipBLAS through PyTorch, for a kernel that is a matrix product and nothing else."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import torch

from tunewright.backends.arrays import DeviceArray
from tunewright.backends.records import CompiledKernel
from tunewright.backends.triton.host.buffers import as_tensor, forwards

if TYPE_CHECKING:
    from tunewright.backends.triton.host.memory import TorchMemory

_SHORTCUTS = {
    torch.float16: ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"),
    torch.bfloat16: ("allow_bf16_reduced_precision_reduction",),
}
# PyTorch's settings hold for the whole process.
_settings_lock = threading.Lock()


class BlasKernel:
    native_entry = None

    def __init__(self, compiled: CompiledKernel, memory: TorchMemory) -> None:
        assert isinstance(compiled.payload, str | bytes)
        self._recipe: list[tuple[int, list[int | None]]] = json.loads(compiled.payload)
        self._tf32 = compiled.entrypoint.endswith("tf32")
        self._memory = memory

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        self._memory.run([(self, arguments)])

    def prepare(self, arguments: Sequence[Any]) -> tuple[None, list[Any]]:
        """The library has workspaces of its own, so it stays out of graphs."""
        return None, []

    def enqueue(self, arguments: Sequence[Any], stream: int) -> None:
        left, right, result = (_arranged(arguments[at], order) for at, order in self._recipe)
        if not result.size:
            return
        with self._memory.doing("multiplying matrices"):
            factors = as_tensor(left), as_tensor(right)
            out, reversed_dimensions = forwards(result)
            with _precision(out.dtype, self._tf32), torch.inference_mode():
                # With `out`, PyTorch does not let autocast change the type.
                if out.is_contiguous() and not reversed_dimensions:
                    torch.matmul(*factors, out=out)
                else:
                    product = torch.matmul(*factors, out=out.new_empty(out.shape))
                    out.copy_(product.flip(reversed_dimensions) if reversed_dimensions else product)


def _arranged(array: DeviceArray, order: Sequence[int | None]) -> DeviceArray:
    shape = tuple(1 if n is None else array.shape[n] for n in order)
    strides = tuple(array.dtype.itemsize if n is None else array.strides[n] for n in order)
    return DeviceArray(array.memory, array.buffer, array.dtype, shape, strides, array.offset)


@contextmanager
def _precision(dtype: torch.dtype, tf32: bool) -> Iterator[None]:
    """Half types accumulate in float32, and tf32 is used only if asked for."""
    settings = torch.backends.cuda.matmul
    with _settings_lock, ExitStack() as undo:
        for name in _SHORTCUTS.get(dtype, ()):
            if getattr(settings, name):
                setattr(settings, name, False)
                undo.callback(setattr, settings, name, True)
        if dtype is torch.float32 and (settings.fp32_precision == "tf32") != tf32:
            undo.callback(setattr, settings, "fp32_precision", settings.fp32_precision)
            # PyTorch has an older switch too, and raises wherever it finds that the two disagree.
            with suppress(RuntimeError):
                if torch.get_float32_matmul_precision() == "medium":
                    undo.callback(torch.set_float32_matmul_precision, "medium")
                else:
                    undo.callback(setattr, settings, "allow_tf32", settings.allow_tf32)
                settings.allow_tf32 = tf32
            settings.fp32_precision = "tf32" if tf32 else "ieee"
        yield
