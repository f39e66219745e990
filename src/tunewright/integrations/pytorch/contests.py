"""One convolution's race between Tunewright's kernels and PyTorch's, and the rule before it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from tunewright.graph.jit import JitFunction
from tunewright.graph.measuring.plan_records import planner_id
from tunewright.integrations.pytorch.nodes import Node, memory_order
from tunewright.integrations.pytorch.ops import LOWERINGS, convolution, windows, winograd
from tunewright.integrations.pytorch.ops.table import cast
from tunewright.integrations.pytorch.probing import hint
from tunewright.runtime.devices import backend_for
from tunewright.runtime.measuring.launch_tuning import environment
from tunewright.support import settings
from tunewright.support.digest import digest
from tunewright.tuning import Candidate, Tuner, TuningRecord
from tunewright.tuning.options import Measuring

OURS, PYTORCH = "tunewright", "pytorch"
_CONVOLUTION = torch.ops.aten.convolution.default
_TUNER = Tuner("convolution")
_MEASURING = Measuring(samples=9)
_PATIENCE = 60.0
"""In seconds. The samples end a race, since a budget might be spent on compiling one side."""


class _Operand(NamedTuple):
    shape: tuple[int, ...]
    order: tuple[int, ...]
    """Its dimensions in memory, outermost first."""

    @classmethod
    def of(cls, node: Node) -> _Operand:
        tensor = node.meta["val"]
        return cls(_known(tensor.shape), memory_order(tensor))

    def made_up(self, dtype: Any, device: str) -> Any:
        """Its values are so short that a GPU's rounding of float32 operands keeps them."""
        values = torch.from_numpy(np.random.default_rng(0).integers(-8, 9, self.shape, np.int8))
        return torch.empty_permuted(self.shape, self.order, dtype=dtype, device=device).copy_(
            values
        )


def _known(value: Any) -> Any:
    """Sizes as they were when the graph was captured. One that depends on values counts as 1."""
    if isinstance(value, list | tuple):
        return tuple(map(_known, value))
    known = hint(value.meta["val"] if isinstance(value, torch.fx.Node) else value)
    return 1 if known is None else known


class Contest(NamedTuple):
    """All that tells one convolution from another. A bias makes no difference to speak of."""

    image: _Operand
    weight: _Operand
    options: tuple[Any, ...]
    dtype: Any
    device: str

    @classmethod
    def of(cls, node: Node) -> Contest:
        image, weight = map(_Operand.of, node.args[:2])
        result = node.meta["val"]
        device = str(result.device).removesuffix(":0")
        return cls(image, weight, _known(node.args[3:]), result.dtype, device)

    def __str__(self) -> str:
        stride, padding, dilation, _, _, groups = self.options
        settings = f"stride={stride} padding={padding} dilation={dilation} groups={groups}"
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{dtype}{list(self.image.shape)} by {list(self.weight.shape)}, {settings}"

    def standing(self) -> TuningRecord:
        """The stored outcome, or else the rule's choice."""
        key, (name, reason) = digest(repr(self)), self._by_rule()
        may_look = settings.current().tune != "off"
        stored = may_look and _TUNER.lookup(key, self._candidates(), **self._surroundings())
        declared = TuningRecord(_TUNER.name, key, self.device, name, name, "declared")
        return stored or declared._replace(description=str(self), notes=(reason,))

    # A graph's first call runs under a mode that would slow PyTorch's side.
    @_disable_current_modes()  # type: ignore[untyped-decorator]
    def raced(self) -> TuningRecord:
        return _TUNER.tune(
            digest(repr(self)),
            self._candidates(),
            lambda *tensors: self._in_pytorch(*tensors).relu(),
            self._operands(),
            budget=_PATIENCE,
            measuring=_MEASURING,
            reduction_length=math.prod(self.weight.shape[1:]),
            description=str(self),
            **self._surroundings(),
        )

    def _operands(self) -> tuple[Any, ...]:
        return tuple(each.made_up(self.dtype, self.device) for each in (self.image, self.weight))

    def _by_rule(self) -> tuple[str, str]:
        if self.device != "cpu":
            return PYTORCH, "on a GPU its kernels are the vendor's"
        if self.dtype == torch.bfloat16 and _multiplies_bfloat16():
            return PYTORCH, "it uses this processor's bfloat16 instructions"
        return OURS, "it can share kernels with the ops around it"

    def _surroundings(self) -> dict[str, Any]:
        backend = backend_for(self.device)
        theirs = f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads"
        return {"backend": backend.name, "environment": f"{environment(backend)}; {theirs}"}

    def _candidates(self) -> list[Candidate]:
        """The rule's choice is the default. In both, a pointwise op follows, as in most models."""

        def ours() -> Callable[..., Any]:
            return self._warmed(self._compiled(self._traced))

        def theirs() -> Callable[..., Any]:
            rectify = self._compiled(_rectified)
            return self._warmed(lambda *tensors: rectify(self._in_pytorch(*tensors)))

        both = [Candidate(OURS, ours, _lowering_id()), Candidate(PYTORCH, theirs)]
        return sorted(both, key=lambda candidate: candidate.name != self._by_rule()[0])

    def _compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return JitFunction(_Traced(function), self.device, None, strict=True)

    def _warmed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The first call compiles, and the second prepares the native path."""
        operands = self._operands()
        for _ in range(2):
            function(*operands)
        return function

    def _in_pytorch(self, image: Any, weight: Any) -> Any:
        return _CONVOLUTION(image, weight, None, *self.options)

    def _traced(self, image: Any, weight: Any) -> Any:
        y = LOWERINGS[_CONVOLUTION].apply((image, weight, None, *self.options), {}, image.dtype)
        return _rectified(cast(y, image.dtype))


def _rectified(y: Any) -> Any:
    """With channels last, as the next convolution would want it."""
    return np.moveaxis(np.moveaxis(np.maximum(y, cast(0, y.dtype)), 1, -1).copy(), -1, 1)


class _Traced:
    """A function of lowerings, which only tracers may be given."""

    __name__ = "convolution"

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def on_tracers(self, *arrays: Any) -> Any:
        return self._function(*arrays)

    __call__ = on_tracers


def _multiplies_bfloat16() -> bool:
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


@cache
def _lowering_id() -> str:
    return digest(planner_id(), *map(inspect.getsource, (convolution, windows, winograd)))
