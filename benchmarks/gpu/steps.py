"""The benchmarks themselves, as they run in the worker's process."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tunewright as tw
from benchmarks.functions import formulas
from benchmarks.gpu import kernels, megakernel
from benchmarks.gpu.race import Runner, race
from benchmarks.gpu.workloads import LARGE, SMALL, TASKS, WORKLOADS
from benchmarks.harness.entries import WrongResult
from tunewright.runtime.devices import backend_for

Outcome = dict[str, Any]

_ATTENTION = Path(__file__).parents[2] / "examples" / "04_attention.py"
_MODES = {"untuned": "off", "tuned": "cache-only"}
_LAUNCH_LENGTH = 16
_BFLOAT16_ERROR = 1e-2  # Of the difference's norm over the reference's.


class Steps:
    def run(self, step: str, device: str, tiny: bool, budget: float) -> Outcome:
        bench = _Bench(device, tiny, budget)
        figures = {
            "copy": bench.copy,
            "launch": bench.launch,
            "matmul-bfloat16": bench.half_product,
            "attention-bfloat16": bench.half_attention,
            **{name: partial(bench.tasks, name) for name in TASKS},
        }
        with torch.no_grad():
            outcome = figures.get(step, partial(bench.workload, step))()
        if bench.takes_tensors:
            torch.cuda.empty_cache()
        return {"hardware": backend_for(device).description(), **outcome}


class _Bench:
    def __init__(self, device: str, tiny: bool, budget: float) -> None:
        self.device, self.tiny, self.budget = device, tiny, budget
        self.memory = backend_for(device).memory()
        self.takes_tensors = device == "cuda" and torch.cuda.is_available()
        self.peer_device = "cuda" if self.takes_tensors else "cpu"
        self.rounds = 1 if tiny else 7
        torch.manual_seed(0)

    def copy(self) -> Outcome:
        size = 2**20 if self.tiny else 2**30 if self.takes_tensors else 2**27
        data = np.resize(np.random.default_rng(0).integers(0, 256, 65537, np.uint8), size)
        source = self.memory.allocate(size)
        self.memory.write(source, 0, data)

        def check(buffer: Any) -> float:
            if not np.array_equal(self.memory.read(buffer, size - 4096, 4096), data[-4096:]):
                raise WrongResult("the copy differs")
            return 0.0

        runner = Runner(partial(self.memory.copy, source, 0, size), self._wait)
        return {"bytes": 2 * size, "entries": race({"copy": runner}, check, self.rounds)}

    def launch(self) -> Outcome:
        a, b = torch.randn(2, _LAUNCH_LENGTH, device=self.peer_device)
        kernel, given = tw.kernel(kernels.add), self._ours(a, b, torch.full_like(a, torch.nan))
        out = torch.full_like(a, torch.nan)

        def call_ours() -> Any:
            kernel(*given)
            return given[-1]

        def call_by_hand() -> Any:
            kernels.add_by_hand[(1,)](a, b, out, _LAUNCH_LENGTH, block=_LAUNCH_LENGTH)
            return out

        runners = {"untuned": Runner(call_ours, self._wait, partial(tw.settings, tune="off"))}
        if self.device == "cuda":
            runners["triton"] = self._peer(call_by_hand)
        return {"entries": race(runners, _close_to(a + b, 0), self.rounds)}

    def tasks(self, name: str) -> Outcome:
        # The whole device would not be idle until a persistent kernel had left it.
        wait = (lambda: torch.cuda.current_stream().synchronize()) if self.takes_tensors else None
        return megakernel.measure(name, self.device, self.tiny, wait or self._wait)

    def half_product(self) -> Outcome:
        size = 80 if self.tiny else 4096 if self.takes_tensors else 1024
        a, b = torch.randn(2, size, size, device=self.peer_device).bfloat16()
        runners = self._into_outputs(kernels.matmul, self._ours(a, b), like=a)
        runners["cublas"] = self._peer(lambda: a @ b)
        check = _close_to(a.float() @ b.float(), _BFLOAT16_ERROR)
        return {"flops": 2 * size**3, "entries": race(runners, check, self.rounds)}

    def half_attention(self) -> Outcome:
        large = (64, 4096, 128) if self.takes_tensors else (12, 1024, 64)
        heads, length, width = (2, 70, 32) if self.tiny else large
        q, k, v = torch.randn(3, heads, length, width, device=self.peer_device).bfloat16()
        example = runpy.run_path(str(_ATTENTION))["attention"].__wrapped__
        runners = self._into_outputs(example, [*self._ours(q, k, v), width**-0.5], like=q)
        only_flash = partial(sdpa_kernel, SDPBackend.FLASH_ATTENTION)
        runners["flash"] = self._peer(partial(_attention, q, k, v), only_flash)
        check = _close_to(_attention(q.float(), k.float(), v.float()), _BFLOAT16_ERROR)
        return {
            "flops": 4 * heads * length**2 * width,
            "entries": race(runners, check, self.rounds),
        }

    def workload(self, name: str) -> Outcome:
        workload = (SMALL if self.tiny else LARGE if self.takes_tensors else WORKLOADS)[name]
        inputs = workload.make_inputs()
        tensors = [torch.from_numpy(x).to(self.peer_device) for x in inputs]
        eager = _in_torch(workload.formula)
        expected = _home(eager(*(x.double() for x in tensors)))
        # Inductor would need a C++ compiler for the CPU, and many seconds.
        compiler = "eager" if self.tiny else "inductor"
        compiled = torch.compile(eager, dynamic=False, fullgraph=True, backend=compiler)
        given = self._ours(*tensors)
        runners = {
            name: self._runner(tw.jit(workload.formula, strict=True), given, mode)
            for name, mode in _MODES.items()
        }
        runners["eager"] = self._peer(partial(eager, *tensors))
        runners["compile"] = self._peer(partial(compiled, *tensors))
        entries = race(
            runners, lambda got: workload.check(inputs, expected, _home(got)), self.rounds
        )
        moved = sum(x.nbytes for x in inputs) + expected.size * inputs[0].itemsize
        return {"bytes": moved, "flops": workload.flops, "entries": entries}

    @cached_property
    def _marker(self) -> Any:
        return self.memory.allocate(4)

    def _wait(self) -> None:
        if self.takes_tensors:
            torch.cuda.synchronize()
        else:
            self.memory.read(self._marker, 0, 4)

    def _ours(self, *tensors: torch.Tensor) -> list[Any]:
        if self.takes_tensors:
            return list(tensors)
        return [tw.to_device(x, self.device) for x in tensors]

    def _peer(self, call: Callable[[], Any], *within: Any) -> Runner:
        return Runner(call, torch.cuda.synchronize if self.takes_tensors else lambda: None, *within)

    def _into_outputs(
        self, kernel: Callable[..., None], inputs: Sequence[Any], like: torch.Tensor
    ) -> dict[str, Runner]:
        """Our own code, with no vendor's library. Each runner has an output full of NaN."""
        outputs = self._ours(*(torch.full_like(like, torch.nan) for _ in _MODES))
        return {
            name: self._runner(tw.kernel(kernel), [*inputs, out], mode, blas=False)
            for (name, mode), out in zip(_MODES.items(), outputs, strict=True)
        }

    def _runner(
        self, function: Any, arguments: Sequence[Any], mode: str, **settings: Any
    ) -> Runner:
        def call() -> Any:
            result = function(*arguments)
            return arguments[-1] if result is None else result

        def tune() -> None:
            if mode != "off":
                with tw.settings(tune="explore", **settings):
                    function.tune(*arguments, budget=self.budget)

        return Runner(call, self._wait, partial(tw.settings, tune=mode, **settings), tune)


def _in_torch(formula: Callable[..., Any]) -> Callable[..., Any]:
    """The same text, from a copy of its module in which `np` is PyTorch."""
    module = module_from_spec(formulas.__spec__)
    formulas.__spec__.loader.exec_module(module)
    module.np = torch
    return getattr(module, formula.__name__)


def _attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def _home(result: Any) -> np.ndarray:
    if not isinstance(result, torch.Tensor):
        return np.asarray(result)
    return (result.float() if result.dtype == torch.bfloat16 else result).cpu().numpy()


def _close_to(reference: torch.Tensor, tolerance: float) -> Callable[[Any], float]:
    expected = _home(reference)

    def check(result: Any) -> float:
        difference = _home(result).astype(np.float32) - expected
        error = float(np.linalg.norm(difference) / np.linalg.norm(expected))
        if not error <= tolerance:
            raise WrongResult(f"the error is {error:.2g}, and {tolerance:g} is allowed")
        return error

    return check
