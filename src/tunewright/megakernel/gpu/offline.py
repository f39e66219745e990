"""Compiles a ring program for a target, with no device present."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from tunewright.backends.gpu.inlining import GpuBackend
from tunewright.backends.protocol import Memory
from tunewright.backends.records import CompiledKernel
from tunewright.megakernel.gpu.built_ins import sample_calls
from tunewright.megakernel.gpu.compiled import ring_kernel
from tunewright.megakernel.gpu.cuts import cut
from tunewright.megakernel.gpu.routines import Routine
from tunewright.runtime.compile_cache import compile_kernel


def compile_ring(
    backend: GpuBackend, target: str, threads: int, calls: Sequence[tuple[Any, Any]] = ()
) -> CompiledKernel:
    """For calls of kernels that need no workspace. By default, for the built-in ops."""
    found = (_routines(backend, target, *call) for call in calls or sample_calls())
    kernel = ring_kernel(backend, [routine for each in found for routine in each])
    return compile_kernel(kernel, backend, backend.ring_options(threads))


def _routines(backend: GpuBackend, target: str, op: Any, args: Sequence[Any]) -> Iterator[Routine]:
    values = op._source.bind(args, {})
    call = op._prepare(values, target)
    given = (values[name] for name in call.choices.operands)
    operands = tuple(each if isinstance(each, np.ndarray) else np.array(each)[()] for each in given)
    kernel, _, candidate, arguments = call.choices.call(call.selected, operands)
    own = cut(kernel, candidate.options, backend)
    for dispatch in own.script.dispatches(arguments, cast(Memory, None)):
        yield own.sources[dispatch.phase].routine_for(dispatch.arguments)
