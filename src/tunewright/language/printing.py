"""Keeps the runs that tuning makes from printing, and from stopping at a breakpoint."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import Options
from tunewright.ir.nodes import Fail, Print, walk
from tunewright.ir.rewriter import Rewriter
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.program import Switch
from tunewright.support.system import thread_count

_on_trial = ContextVar("on_trial", default=False)


@contextmanager
def on_trial() -> Iterator[None]:
    """Kernels that this thread runs meanwhile are silent, and start no tuning of their own.

    They get all the threads that records name, even within a call that PyTorch holds to fewer.
    """
    from tunewright.backends.cpu.native import team
    from tunewright.tuning import progress

    token = _on_trial.set(True)
    try:
        with progress.trials(), team.at_least(thread_count()):
            yield
    finally:
        _on_trial.reset(token)


def is_on_trial() -> bool:
    return _on_trial.get()


def load_with_silent_twin(kernel: Kernel, backend: Backend, options: Options) -> LoadedKernel:
    if any(isinstance(statement, Print) for statement in walk(kernel.definition.body)):
        return _Twins(kernel, backend, options)
    return load_kernel(kernel, backend, options)


@dataclass(frozen=True)
class _Twins(Switch):
    kernel: Kernel
    backend: Backend
    options: Options

    @cached_property
    def _loud(self) -> LoadedKernel:
        return load_kernel(self.kernel, self.backend, self.options)

    @cached_property
    def _silent(self) -> LoadedKernel:
        kernel = replace(self.kernel, definition=_Silencer(self.kernel.definition).run())
        return load_kernel(kernel, self.backend, self.options)

    def current(self) -> LoadedKernel:
        return self._silent if is_on_trial() else self._loud


class _Silencer(Rewriter):
    def message(self, message: Fail | Print) -> None:
        if isinstance(message, Fail):
            super().message(message)
