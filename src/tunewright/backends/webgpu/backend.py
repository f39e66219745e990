"""WebGPU, behind the back-end protocol. What only compiling needs is imported when it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tunewright.backends.protocol import LoadedKernel, Memory
from tunewright.backends.records import (
    GPU_PLANNING,
    CompiledKernel,
    CompileRequest,
    Geometry,
    LaunchCandidate,
    Options,
)
from tunewright.backends.webgpu import adapter, host
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.knobs import Knobs
from tunewright.ir.nodes import Definition
from tunewright.ir.printer import print_definition
from tunewright.support.errors import DeviceError

PORTABLE, NATIVE = "portable", "native"


@dataclass(frozen=True)
class WebGpuBackend:
    capabilities: Capabilities
    target: str
    name = "webgpu"
    has_pointers = False
    planning = GPU_PLANNING._replace(shared_operand_bytes=1 << 20)
    """A workgroup's memory holds few rows, so a row pipeline reads its operands many times."""

    @property
    def threads(self) -> int:
        return self.capabilities.invocations

    def memory(self) -> Memory:
        return host.memory()

    def description(self) -> str:
        return "any WebGPU adapter" if self.target == PORTABLE else adapter.description()

    def identity(self) -> str:
        return repr(self.capabilities)

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        from tunewright.backends.webgpu.candidates import rank_candidates

        return rank_candidates(definition, self.capabilities)

    def compile(self, request: CompileRequest) -> CompiledKernel:
        from tunewright.backends.webgpu.lowering import lower

        definition, script, shaders = lower(request, self.capabilities)
        source = "\n".join(shader.source for shader in shaders)
        payload = host.pack(script, shaders)
        return request.result("phase0", "wgsl", source, print_definition(definition), payload)

    def inlinable(self, request: CompileRequest) -> Definition:
        from tunewright.backends.webgpu.lowering import lower_to_inline

        return lower_to_inline(request, self.capabilities)

    def ring_options(self, threads: int) -> Options:
        return Options(Geometry((), threads), Knobs(never_waits=1).changed())

    def load(self, compiled: CompiledKernel) -> LoadedKernel:
        return host.load(compiled)


def webgpu_backend(instructions: str | None) -> WebGpuBackend:
    """`portable` is what every adapter offers, and `native` all that the one here does."""
    if instructions == PORTABLE:
        return WebGpuBackend(adapter.portable(), PORTABLE)
    if instructions not in (None, NATIVE):
        raise DeviceError(
            f"webgpu has no target {instructions!r}; choose from: {NATIVE}, {PORTABLE}"
        )
    return WebGpuBackend(adapter.present(), NATIVE)
