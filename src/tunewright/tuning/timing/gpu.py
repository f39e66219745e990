"""Waits for work that outlives its call, through whichever array library the user has imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from tunewright.support.errors import ConfigError
from tunewright.tuning.checking.values import leaves
from tunewright.tuning.options import Sync

_TORCH_GPUS = ("cuda", "xpu")


class Gpu(Protocol):
    def wait(self, sync: Sync) -> None: ...

    def mark(self) -> Any:
        """An event, recorded on the current stream."""

    def milliseconds(self, start: Any, end: Any) -> float: ...


class SelfTimed:
    """A candidate that takes its arguments to a device, and times only its work there."""

    last_ns = 0.0
    """What the latest call took."""

    def time_calls(self, calls: int, args: Sequence[Any], changes_arguments: bool) -> float:
        """The nanoseconds for so many calls. It leaves the arguments as they are."""
        raise NotImplementedError


class _TorchGpu:
    def __init__(self, library: Any, device: Any) -> None:
        self._library, self._device = library, device

    def wait(self, sync: Sync) -> None:
        if sync == "device":
            self._library.synchronize(self._device)
        else:
            self._library.current_stream(self._device).synchronize()

    def mark(self) -> Any:
        event = self._library.Event(enable_timing=True)
        event.record(self._library.current_stream(self._device))
        return event

    def milliseconds(self, start: Any, end: Any) -> float:
        return float(start.elapsed_time(end))


class _CupyGpu:
    def __init__(self, library: Any, device: Any) -> None:
        self._library, self._device = library, device

    def wait(self, sync: Sync) -> None:
        with self._device:
            (self._device if sync == "device" else self._library.get_current_stream()).synchronize()

    def mark(self) -> Any:
        with self._device:
            return self._library.get_current_stream().record()

    def milliseconds(self, start: Any, end: Any) -> float:
        return float(self._library.get_elapsed_time(start, end))


def gpu_of(value: Any) -> Gpu | None:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor) and value.device.type in _TORCH_GPUS:
        return _TorchGpu(getattr(torch, value.device.type), value.device)
    if cupy and isinstance(value, cupy.ndarray):
        return _CupyGpu(cupy.cuda, value.device)
    return None


def on_host(value: Any) -> Any:
    """A value that NumPy can read."""
    gpu = gpu_of(value)
    if gpu is None:
        return value
    gpu.wait("device")
    return value.get() if isinstance(gpu, _CupyGpu) else value.detach().cpu()


def refuse_gpu_arguments(arguments: Iterable[Any]) -> None:
    if any(map(gpu_of, arguments)):
        raise ConfigError("isolate=True cannot take arguments on a GPU: a fork loses the device")


class Stopwatch:
    """Times calls to the end of the work that they have queued."""

    def __init__(
        self, clock: Callable[[], int], arguments: Iterable[Any] = (), sync: Sync | None = None
    ) -> None:
        self.clock = clock
        self._sync: Sync = sync or "device"
        self._gpu = None if sync == "none" else next(filter(None, map(gpu_of, arguments)), None)
        torch = sys.modules.get("torch")
        # Whoever asks for a wait without arguments on a GPU has candidates that go there.
        if sync not in (None, "none") and not self._gpu and torch and torch.cuda.is_initialized():
            self._gpu = _TorchGpu(torch.cuda, None)

    def start(self) -> Any:
        if self._gpu is None:
            return self.clock()
        self._gpu.wait(self._sync)
        return self._gpu.mark() if self._sync == "event" else self.clock()

    def stop(self, start: Any) -> float:
        """Nanoseconds since `start`."""
        if self._gpu and self._sync == "event":
            end = self._gpu.mark()
            end.synchronize()
            return 1e6 * self._gpu.milliseconds(start, end)
        if self._gpu:
            self._gpu.wait(self._sync)
        elapsed: float = self.clock() - start
        return elapsed

    def first_run(
        self, run: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[object, float, Callable[..., object]]:
        """The result, its time, and what to time from now on: it waits for lazy results."""
        start = self.start()
        result = run(*args, **kwargs)
        elapsed = run.last_ns if isinstance(run, SelfTimed) else self.stop(start)
        if self._sync == "none" or not (lazy := _lazy_parts(result)):
            return result, elapsed, run
        began = self.clock()
        for part in lazy:
            part.block_until_ready()

        def run_and_wait(*args: Any, **kwargs: Any) -> None:
            for part in _lazy_parts(run(*args, **kwargs)):
                part.block_until_ready()

        return result, elapsed + self.clock() - began, run_and_wait


def _lazy_parts(result: object) -> list[Any]:
    if hasattr(type(result), "block_until_ready"):
        return [result]
    return [leaf for _, leaf in leaves(result, "") if hasattr(type(leaf), "block_until_ready")]
