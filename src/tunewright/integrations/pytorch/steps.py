"""Runs a segment on tensors: they are read and written where they lie."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tunewright.graph.jit import JitFunction
from tunewright.graph.plan import Plan
from tunewright.integrations.pytorch.frozen import packed, worth_packing
from tunewright.integrations.pytorch.nodes import is_number, writes
from tunewright.integrations.pytorch.options import Options
from tunewright.integrations.pytorch.partition import sources_of
from tunewright.integrations.pytorch.plans import RECORDERS
from tunewright.integrations.pytorch.segment import Segment
from tunewright.runtime.tensors import array_over, run_on_its_threads, tensor_over
from tunewright.support.counters import count
from tunewright.support.errors import CompileError, FallbackWarning


class CompiledStep:
    def __init__(self, segment: Segment, options: Options) -> None:
        self.segment = segment
        self.refusal: str | None = None
        """Why PyTorch runs the segment after all."""
        self.last_plan: Plan | None = None
        """Kept only while someone asks for plans."""
        on_gpu = str(segment.device) != "cpu"
        device = str(segment.device).removesuffix(":0") if on_gpu else options.device
        self._function = JitFunction(segment, device, options.strategy, strict=True)
        written = {next(sources_of(node)) for node in segment.nodes if writes(node)}
        packable = worth_packing(segment.nodes) - written
        self._arrays = [
            None if on_gpu or is_number(node) else _Array(node in written, node in packable)
            for node in segment.inputs
        ]

    def __call__(self, *values: Any) -> Sequence[Any]:
        if self.refusal is None:
            try:
                pairs = zip(self._arrays, values, strict=True)
                arrays = [array.of(x) if array else x for array, x in pairs]
                results = run_on_its_threads(self._function, *arrays)
                self.last_plan = self._function.plan(*arrays) if RECORDERS else None
                return [_as_tensor(each) for each in results or ()]
            except IndexError:
                # PyTorch says what is wrong, in its own words. Some writes may have been made.
                if any(map(writes, self.segment.nodes)):
                    self.segment.rehearse(*values)
                    raise
            except CompileError as problem:
                self.refusal, self.last_plan = str(problem), None
                warnings.warn(f"{problem}; it runs in PyTorch", FallbackWarning, stacklevel=2)
        count("fallbacks")
        return self.segment.on_tensors(*values)


class _Array:
    """One input as an array. Weights keep their address, and so their array, from call to call."""

    __slots__ = ("_address_of", "_is_packable", "_last")

    def __init__(self, is_written: bool, is_packable: bool) -> None:
        self._is_packable = is_packable
        self._address_of = torch.Tensor.data_ptr if is_written else torch.Tensor.const_data_ptr
        self._last: tuple[Any, Any] = None, None

    def of(self, tensor: Any) -> Any:
        if self._is_packable and (array := packed(tensor)) is not None:
            return array
        place = self._address_of(tensor), tensor.shape, tensor.stride(), tensor.dtype
        last = self._last
        if place != last[0]:
            self._last = last = place, array_over(tensor, place[0])
        return last[1]


def _as_tensor(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        return tensor_over(result)
    return result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
