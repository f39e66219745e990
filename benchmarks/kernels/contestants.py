"""The contestants: who they are, and how each gets a workload ready to call. Imports are late."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from benchmarks.kernels.workloads import Workload

Arguments = tuple[Any, ...]
# A function and its arguments. It writes into the workload's output, or returns a new one.
Call = tuple[Callable[..., Any], Arguments]


def _numba(workload: Workload, args: Arguments, budget: float) -> Call:
    from benchmarks.kernels import with_numba

    name = "serial_vector_add" if workload.name == "launch" else workload.kernel_name
    return getattr(with_numba, name), args


def _warp(workload: Workload, args: Arguments, budget: float) -> Call:
    from benchmarks.kernels import with_warp

    return getattr(with_warp, workload.kernel_name), tuple(map(with_warp.share, args))


def _blas(workload: Workload, args: Arguments, budget: float) -> Call:
    """The bare product: the epilogue is left out of the time."""
    return np.matmul, args


def _torch(workload: Workload, args: Arguments, budget: float) -> Call:
    import torch

    torch.set_grad_enabled(False)
    *arrays, scale, _ = args
    attend = partial(torch.nn.functional.scaled_dot_product_attention, scale=scale)
    # The fused CPU kernel takes four axes only.
    return lambda *qkv: attend(*qkv)[0], tuple(torch.from_numpy(x)[None].clone() for x in arrays)


def _ours(workload: Workload, args: Arguments, budget: float, *, mode: str, tuned: bool) -> Call:
    import tunewright as tw

    kernel = tw.kernel(getattr(workload.module, workload.kernel_name).__wrapped__, mode=mode)
    if tuned:
        with tw.settings(tune="explore"):
            kernel.tune(*args, budget=budget)
    return kernel, args


@dataclass(frozen=True)
class Contestant:
    name: str
    title: str
    package: str
    prepare: Callable[[Workload, Arguments, float], Call]
    env: Mapping[str, str] = field(default_factory=dict)
    only: str | None = None  # The one kernel that it has.
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray  # Before the check, and not timed.

    @property
    def is_ours(self) -> bool:
        return self.package == "tunewright"

    def enters(self, workload: Workload) -> bool:
        return self.only in (None, workload.kernel_name)


def _tunewright(name: str, mode: str, tuned: bool) -> Contestant:
    env = {"TUNEWRIGHT_TUNE": "cache-only" if tuned else "off"}
    return Contestant(name, name, "tunewright", partial(_ours, mode=mode, tuned=tuned), env)


_ALL = (
    # Numba's own threads call BLAS, which must not start more.
    Contestant("numba", "Numba", "numba", _numba, {"OPENBLAS_NUM_THREADS": "1"}),
    Contestant("warp", "Warp", "warp", _warp),
    Contestant(
        "blas", "NumPy's BLAS", "numpy", _blas, only="matmul", finish=partial(np.maximum, 0)
    ),
    Contestant("torch", "PyTorch's op", "torch", _torch, only="attention"),
    _tunewright("untuned", "checked", tuned=False),
    _tunewright("tuned", "checked", tuned=True),
    _tunewright("unchecked", "unchecked", tuned=True),
)

CONTESTANTS = {contestant.name: contestant for contestant in _ALL}
GROUPS = {
    "peers": [contestant.name for contestant in _ALL if not contestant.is_ours],
    "ours": [contestant.name for contestant in _ALL if contestant.is_ours],
    "all": list(CONTESTANTS),
}
