"""The contestants: who they are, and how each turns a formula into a call. Imports are late."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np

from benchmarks.functions import formulas
from benchmarks.functions.programs import in_numpy
from benchmarks.functions.workload import Workload

Function = Callable[..., Any]

_OWN_OPS: dict[str, Callable[[Any], Function]] = {
    "softmax": lambda ops: lambda x: ops.softmax(x, dim=-1),
    "layernorm": lambda ops: lambda x, scale, shift: ops.layer_norm(x, scale.shape, scale, shift),
    # The fused CPU kernel takes four axes only.
    "attention": lambda ops: (
        lambda q, k, v: ops.scaled_dot_product_attention(q[None], k[None], v[None])[0]
    ),
}


class NumPy:
    """The methods that a contestant may replace, as they are for NumPy."""

    programs = "in_numpy"

    def formula(self, workload: Workload) -> Function:
        if workload.formula.__module__ != in_numpy.__name__:
            return workload.formula
        own = import_module(f"{in_numpy.__package__}.{self.programs}")
        return getattr(own, workload.formula.__name__)

    def build(self, workload: Workload) -> Function:
        return self.formula(workload)

    def convert(self, array: np.ndarray) -> Any:
        return array

    def tune(self, function: Function, args: list[Any], budget: float) -> None:
        """Runs before the first call."""


class TorchEager(NumPy):
    programs = "in_torch"

    def __init__(self) -> None:
        import torch

        torch.set_grad_enabled(False)
        self.torch = formulas.np = torch

    def convert(self, array: np.ndarray) -> Any:
        return self.torch.from_numpy(array).clone()  # In PyTorch's own, aligned, memory.


class TorchCompile(TorchEager):
    def build(self, workload: Workload) -> Function:
        return self.torch.compile(self.formula(workload), dynamic=False)


class TorchOwnOp(TorchEager):
    def build(self, workload: Workload) -> Function:
        return _OWN_OPS[workload.name](self.torch.nn.functional)


class Jax(NumPy):
    programs = "in_jax"

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_platforms", "cpu")
        self.jax, formulas.np = jax, jax.numpy

    def build(self, workload: Workload) -> Function:
        self.jax.config.update("jax_enable_x64", workload.dtype == "float64")
        compiled = self.jax.jit(self.formula(workload))
        return lambda *args: compiled(*args).block_until_ready()

    def convert(self, array: np.ndarray) -> Any:
        return self.jax.numpy.array(array).block_until_ready()


class Untuned(NumPy):
    mode, blas = "off", True

    def __init__(self) -> None:
        import tunewright

        self.tw = tunewright
        self._settings = tunewright.settings(tune=self.mode, blas=self.blas)
        self._settings.__enter__()  # For the life of the process.

    def build(self, workload: Workload) -> Function:
        return self.tw.jit(workload.formula, strict=True)  # A fallback would time NumPy as ours.


class Tuned(Untuned):
    mode = "cache-only"

    def tune(self, function: Any, args: list[Any], budget: float) -> None:
        with self.tw.settings(tune="explore"):
            function.tune(*args, budget=budget)


class TunedWithoutBlas(Tuned):
    blas = False


@dataclass(frozen=True)
class Contestant:
    name: str
    title: str
    role: Literal["peer", "aside", "ours"]  # Only peers set the time to beat.
    package: str
    driver: type[NumPy]
    enters: Callable[[Workload], bool] = lambda workload: True
    peer_compiler: bool = False


_ALL = (
    Contestant("numpy", "NumPy", "peer", "numpy", NumPy),
    Contestant("eager", "PyTorch eager", "peer", "torch", TorchEager),
    Contestant("compile", "torch.compile", "peer", "torch", TorchCompile, peer_compiler=True),
    Contestant("jax", "jax.jit", "peer", "jax", Jax, peer_compiler=True),
    Contestant(
        "torch-op", "PyTorch's op", "aside", "torch", TorchOwnOp, lambda w: w.name in _OWN_OPS
    ),
    Contestant("untuned", "untuned", "ours", "tunewright", Untuned),
    Contestant("tuned", "tuned", "ours", "tunewright", Tuned),
    Contestant(
        "no-blas", "BLAS off", "ours", "tunewright", TunedWithoutBlas, lambda w: w.is_bare_product
    ),
)

CONTESTANTS = {contestant.name: contestant for contestant in _ALL}
GROUPS = {
    "peers": [contestant.name for contestant in _ALL if contestant.role != "ours"],
    "ours": [contestant.name for contestant in _ALL if contestant.role == "ours"],
    "all": list(CONTESTANTS),
}
