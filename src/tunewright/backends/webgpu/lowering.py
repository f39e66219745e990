"""The WebGPU back end's passes, from a definition and a candidate's choices to its shaders."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tunewright.backends.gpu.length_bounds import bound_lengths
from tunewright.backends.gpu.phases import split_phases
from tunewright.backends.gpu.script import Script
from tunewright.backends.records import CompileRequest
from tunewright.backends.webgpu.adapter import Capabilities
from tunewright.backends.webgpu.assumptions import assumed_ranges, kernel_ranges
from tunewright.backends.webgpu.emit.frame import Job
from tunewright.backends.webgpu.emit.shader import Shader, emit_shader
from tunewright.backends.webgpu.knobs import Knobs
from tunewright.backends.webgpu.narrowing import narrow_checks
from tunewright.backends.webgpu.schedule import make_schedule, may_wait
from tunewright.ir.nodes import Definition, Loop, Value, walk
from tunewright.ir.passes.bounds_checks import insert_bounds_checks
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes
from tunewright.ir.pipeline import Pass, run_passes
from tunewright.support.errors import CompileError

_ALL_POINTS = 1 << 30


class Lowered(NamedTuple):
    definition: Definition
    script: Script
    shaders: list[Shader]


def lower(request: CompileRequest, capabilities: Capabilities) -> Lowered:
    geometry, knobs = request.options.geometry, Knobs(**dict(request.options.knobs))
    if not 0 < geometry.threads <= capabilities.invocations or geometry.threads.bit_count() > 1:
        raise CompileError(
            f"a WebGPU workgroup cannot have {geometry.threads} threads: it takes a power of two "
            f"up to {capabilities.invocations}"
        )
    definition = run_passes(request.definition, _passes(request, capabilities))
    ranges = kernel_ranges(definition, request.address_type, capabilities)
    script, phases = split_phases(definition)
    shaders = []
    for number, phase in enumerate(phases):
        waits = phase.loop and _points_wait(phase.loop) and not knobs.never_waits
        invocations = 1 if waits else geometry.threads
        schedule = make_schedule(phase, invocations, knobs)
        assumed = assumed_ranges(phase, ranges, capabilities)
        job = Job(phase, schedule, invocations, capabilities, request.address_type, assumed)
        shaders.append(emit_shader(job, f"phase{number}"))
    return Lowered(definition, script, shaders)


def lower_to_inline(request: CompileRequest, capabilities: Capabilities) -> Definition:
    """Each point is a tile. A loop keeps the kind `points` if an invocation can run one alone."""
    definition = request.definition
    sizes = dict(zip(open_spans(definition), request.options.geometry.tile, strict=True))
    for loop in _points_loops(definition):
        sizes |= dict.fromkeys(loop.spans, 1)
    passes = _passes(request, capabilities)
    passes["tile sizes"] = partial(set_tile_sizes, sizes=[sizes[s] for s in open_spans(definition)])
    definition = run_passes(definition, passes)
    for loop in _points_loops(definition):
        if may_wait(loop.body) or any(isinstance(s, Value) and s.axes for s in walk(loop.body)):
            loop.kind = "parallel"
    return definition


def _points_loops(definition: Definition) -> list[Loop]:
    return [s for s in walk(definition.body) if isinstance(s, Loop) and s.kind == "points"]


def _passes(request: CompileRequest, capabilities: Capabilities) -> dict[str, Pass]:
    passes: dict[str, Pass] = {}
    if request.mode != "unchecked":
        # First, while the loops are still the user's and indices are plain sums of their counters.
        passes["bounds checks"] = insert_bounds_checks
    passes["narrow checks"] = partial(
        narrow_checks, address_type=request.address_type, capabilities=capabilities
    )
    passes["tile sizes"] = partial(set_tile_sizes, sizes=_tile_sizes(request, capabilities))
    passes["length bounds"] = bound_lengths
    passes["dead values"] = remove_dead_values
    return passes


def _points_wait(loop: Loop) -> bool:
    return loop.kind == "points" and may_wait(loop.body)


def _tile_sizes(request: CompileRequest, capabilities: Capabilities) -> Sequence[int]:
    """Where loops are cut short, waiting for another group could use up all the iterations."""
    loops = (each for each in walk(request.definition.body) if isinstance(each, Loop))
    waiting = {span for loop in loops if _points_wait(loop) for span in loop.spans}
    pairs = zip(open_spans(request.definition), request.options.geometry.tile, strict=True)
    return [
        _ALL_POINTS if capabilities.loop_limit and span in waiting else size for span, size in pairs
    ]
