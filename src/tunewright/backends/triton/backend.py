"""NVIDIA and AMD GPUs, behind the back-end protocol. Compiling needs neither Triton nor PyTorch."""

from __future__ import annotations

import json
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
from tunewright.backends.triton import host
from tunewright.backends.triton.knobs import Knobs, Plan
from tunewright.backends.triton.targets import MOST_RESIDENT_GROUPS, Platform, Target, named_target
from tunewright.ir.nodes import Definition
from tunewright.ir.printer import print_definition
from tunewright.ir.products import bare_product
from tunewright.support import settings


@dataclass(frozen=True)
class TritonBackend:
    name: str
    instructions: Target
    present: bool
    """It is the device here, not a target that was named."""
    interpreted: bool
    """Triton's interpreter stands in for the device."""
    tf32: bool
    blas: bool
    threads = 1
    has_pointers = True
    # Fused products have only their rows to share out, which is too few where operands are large.
    planning = GPU_PLANNING._replace(shared_operand_bytes=2 << 20)

    @property
    def target(self) -> str:
        return self.instructions.name

    def memory(self) -> Memory:
        return host.memory_for(self.name)

    def description(self) -> str:
        return host.memory_for(self.name).description if self.present else self.target

    def identity(self) -> str:
        return f"triton {self.instructions} interpreted={self.interpreted} tf32={self.tf32}"

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        from tunewright.backends.triton.candidates import rank_candidates

        plan = Plan(self.instructions, Knobs(), self.tf32)
        return rank_candidates(definition, plan, blas=self.blas, interpreted=self.interpreted)

    def compile(self, request: CompileRequest) -> CompiledKernel:
        from tunewright.backends.gpu.phases import split_phases
        from tunewright.backends.triton.emit.module import emit_module
        from tunewright.backends.triton.lowering import lower

        plan = Plan(self.instructions, Knobs(**dict(request.options.knobs)), self.tf32)
        if plan.knobs.blas:
            recipe = json.dumps(bare_product(request.definition, halves=True))
            entry = "cublas_tf32" if plan.uses_tf32 else "cublas"
            ir = print_definition(request.definition)
            return request.result(entry, "blas", recipe, ir, recipe.encode())
        tile = request.options.geometry.tile
        definition, workspaces = lower(request.definition, tile, plan.knobs, request.mode)
        source, entry = emit_module(
            *split_phases(definition, workspaces), plan, request.address_type
        )
        return request.result(entry, "triton", source, print_definition(definition), source)

    def inlinable(self, request: CompileRequest) -> Definition:
        from tunewright.backends.gpu.length_bounds import bound_lengths
        from tunewright.backends.triton.lowering import lower

        tile = request.options.geometry.tile
        if Knobs(**dict(request.options.knobs)).blas:
            own = (c.options for c in self.candidates(request.definition))
            tile = next(each for each in own if not dict(each.knobs).get("blas")).geometry.tile
        return bound_lengths(lower(request.definition, tile, Knobs(), request.mode)[0])

    def ring_options(self, threads: int) -> Options:
        warps = max(threads // self.instructions.warp_size, Knobs().warps)
        knobs = Knobs(warps=warps, persistent=MOST_RESIDENT_GROUPS)
        return Options(Geometry((), warps * self.instructions.warp_size), knobs.changed())

    def load(self, compiled: CompiledKernel) -> LoadedKernel:
        return host.load(compiled, self.memory())


def triton_backend(device: str, instructions: str | None = None) -> TritonBackend:
    """`device` is `cuda` or `hip`, perhaps with a number. With no `instructions`, it is here."""
    platform: Platform = "hip" if device.startswith("hip") else "cuda"
    target = named_target(platform, instructions or host.present_target(device))
    interpreted = not instructions and host.interpreting()
    now = settings.current()
    return TritonBackend(device, target, not instructions, interpreted, now.tf32, now.blas)
