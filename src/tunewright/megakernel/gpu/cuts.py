"""Cuts a kernel into the phases that a ring inlines, or says why a ring cannot run it."""

from __future__ import annotations

from dataclasses import dataclass

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.backends.gpu.phases import split_phases
from tunewright.backends.gpu.script import Script
from tunewright.backends.records import Options
from tunewright.ir.nodes import Print
from tunewright.megakernel.gpu import layout
from tunewright.megakernel.gpu.routines import Source
from tunewright.runtime.kernel import Kernel
from tunewright.support.memo import Memo


@dataclass(frozen=True, eq=False)
class Cut:
    script: Script
    sources: list[Source]
    obstacle: str | None


_cuts: Memo[tuple[str, Options, GpuBackend], Cut] = Memo(512)


def cut(kernel: Kernel, options: Options, backend: GpuBackend) -> Cut:
    def anew() -> Cut:
        script, phases = split_phases(backend.inlinable(kernel.request(backend, options)))
        script, narrow = script.without_messages(), not backend.has_pointers
        sources = [Source(phase, options.geometry.threads, narrow) for phase in phases]
        return Cut(script, sources, _obstacle(script, sources))

    return _cuts.get((kernel.id, options, backend), anew)


def _obstacle(script: Script, sources: list[Source]) -> str | None:
    messages = [message for source in sources for message in source.phase.messages]
    if not script.is_static:
        return "the values in its arrays steer its outermost loops"
    if any(isinstance(message, Print) for message in messages):
        return "it prints"
    if any(len(message.operands) > layout.MOST_OPERANDS for message in messages):
        return f"a check names over {layout.MOST_OPERANDS} numbers"
    if any(source.cell_count > layout.MOST_CELLS for source in sources):
        return f"one of its loops takes over {layout.MOST_CELLS} arrays, strides and numbers"
    return None
