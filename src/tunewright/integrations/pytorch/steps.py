"""Runs a segment on tensors: they are read and written where they lie."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from tunewright.graph.describing.plan import Plan
from tunewright.graph.jit import JitFunction
from tunewright.integrations.pytorch.binding import Binding
from tunewright.integrations.pytorch.options import Options
from tunewright.integrations.pytorch.plans import RECORDERS
from tunewright.integrations.pytorch.segment import Segment
from tunewright.runtime.residence.tensors import run_on_its_threads, tensor_over
from tunewright.support.counters import count
from tunewright.support.errors import CompileError, FallbackWarning


class CompiledStep:
    def __init__(self, segment: Segment, options: Options, has_guards: bool) -> None:
        self.segment = segment
        self.refusal: str | None = None
        """Why PyTorch runs the segment after all."""
        self.last_plan: Plan | None = None
        """Kept only while someone asks for plans."""
        on_gpu = str(segment.device) != "cpu"
        self._gpu = segment.device if on_gpu else None
        device = _name_of(segment.device) if on_gpu else options.device
        self._function = JitFunction(segment, device, options.strategy, strict=True)
        self._bind = list if on_gpu else Binding(segment, has_guards)

    def __call__(self, *values: Any) -> Sequence[Any]:
        # Only PyTorch's own kernels carry the tangents of forward mode.
        if self.refusal is None and forward_ad._current_level < 0:
            try:
                arrays = self._bind(values)
                results = run_on_its_threads(self._function, *arrays)
                self.last_plan = self._function.plan(*arrays) if RECORDERS else None
                return [_as_tensor(each, self._gpu) for each in results or ()]
            except IndexError:
                # PyTorch says what is wrong, in its own words. Some writes may have been made.
                if self.segment.written:
                    self.segment.rehearse(*values)
                    raise
            except CompileError as problem:
                self.refusal, self.last_plan = str(problem), None
                warnings.warn(f"{problem}; it runs in PyTorch", FallbackWarning, stacklevel=2)
        count("fallbacks")
        return self.segment.on_tensors(*values)


def _name_of(gpu: Any) -> str:
    """PyTorch calls AMD's GPUs `cuda` too."""
    kind = "hip" if torch.version.hip else "cuda"
    return f"{kind}:{gpu.index}" if gpu.index else kind


def _as_tensor(result: Any, gpu: Any) -> Any:
    if isinstance(result, np.ndarray):
        tensor = tensor_over(result)
        if not result.size:  # NumPy gives it strides of 0.
            tensor = tensor.new_empty(result.shape)
        # A function that is given no array on its GPU brings its results home.
        return tensor if gpu is None else tensor.to(gpu)
    return result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
