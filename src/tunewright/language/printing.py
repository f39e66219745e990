"""Keeps the runs that tuning makes from printing, and from stopping at a breakpoint."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import Options
from tunewright.ir.nodes import Fail, Print
from tunewright.ir.rewriter import Rewriter
from tunewright.runtime.compile_cache import load_kernel
from tunewright.runtime.kernel import Kernel
from tunewright.runtime.measuring.trial import is_on_trial
from tunewright.runtime.program import Switch


@dataclass(frozen=True)
class Twins(Switch):
    """A kernel that prints, and its silent twin."""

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
