"""The CPU, behind the back-end protocol. What only compiling needs is imported when it does."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tunewright.backends.cpu import host
from tunewright.backends.cpu.blas import BlasKernel
from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.native.interrupts import load_handler
from tunewright.backends.cpu.native.kernel import NativeKernel
from tunewright.backends.cpu.targets import Target, host_architecture
from tunewright.backends.protocol import LoadedKernel
from tunewright.backends.records import CompiledKernel, CompileRequest, LaunchCandidate, Planning
from tunewright.ir.nodes import Definition
from tunewright.ir.printer import print_definition
from tunewright.ir.products import bare_product
from tunewright.support.system import processor_name

if TYPE_CHECKING:
    from tunewright.backends.cpu.emit.frame import Job


@dataclass(frozen=True)
class CpuBackend:
    instructions: Target
    threads: int
    blas: bool
    name = "cpu"

    @property
    def planning(self) -> Planning:
        return Planning(triangle_tile=(96, 384), threads=self.threads)

    @property
    def target(self) -> str:
        return self.instructions.name

    def memory(self) -> None:
        return None

    def description(self) -> str:
        here = self.instructions.architecture == host_architecture()
        return processor_name() if here else self.instructions.architecture

    def identity(self) -> str:
        return f"{self.instructions.triple} {self.instructions} LLVM {toolchain.version()}"

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        from tunewright.backends.cpu.candidates import rank_candidates

        return rank_candidates(definition, self.instructions, self.threads, self.blas)

    def job(self, request: CompileRequest) -> Job | None:
        """All that decides the code, and what proofs read. None if BLAS does the work."""
        from tunewright.backends.cpu.emit.frame import Job
        from tunewright.backends.cpu.lowering import cpu_passes
        from tunewright.backends.cpu.schedule import make_schedule
        from tunewright.ir.pipeline import run_passes

        knobs = Knobs(**dict(request.options.knobs))
        if knobs.blas:
            return None
        definition = run_passes(
            request.definition,
            cpu_passes(request.definition, request.options.geometry.tile, knobs, request.mode),
        )
        schedule = make_schedule(definition, self.instructions, knobs)
        return Job(schedule, self.instructions, knobs, request.address_type)

    def compile(self, request: CompileRequest) -> CompiledKernel:
        from tunewright.backends.cpu.emit.kernel import emit_kernel

        if not (job := self.job(request)):
            recipe = json.dumps(bare_product(request.definition))
            ir = print_definition(request.definition)
            return request.result("numpy.matmul", "blas", recipe, ir, recipe.encode())
        entry = f"tunewright_{request.id[:16]}"
        source = emit_kernel(job, entry)
        payload = toolchain.compile_object(source, self.instructions)
        ir = print_definition(job.schedule.definition)
        return request.result(entry, "llvm", source, ir, payload)

    def load(self, compiled: CompiledKernel) -> LoadedKernel:
        assert isinstance(compiled.payload, bytes)
        if compiled.language == "blas":
            return BlasKernel(compiled.payload)
        if host.PRINT_SYMBOL in compiled.source:
            host.provide_print()
        load_handler()
        return NativeKernel(compiled.payload, compiled.entrypoint, host.describe_fault)
