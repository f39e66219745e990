"""Decides how a workgroup runs a phase: who computes which element, and what is kept where."""

from __future__ import annotations

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.webgpu.knobs import Knobs
from tunewright.backends.webgpu.schedule.records import Schedule
from tunewright.backends.webgpu.schedule.staging import stage
from tunewright.ir.analysis import volume
from tunewright.ir.nodes import Block, Loop, Store, Value, walk

_PRIVATE_ELEMENTS = 128
"""An invocation that works alone keeps at most so many in its own memory."""
_WORTH_A_TEAM = 128
"""A point whose tiles are this large gets a whole workgroup."""


def make_schedule(phase: Phase, invocations: int, knobs: Knobs) -> Schedule:
    """The steps for one tile of the phase's loop, or for one point."""
    loop, block = phase.loop, phase.definition.body
    if loop:
        block = [*block[:-1], *loop.body]
    largest = max((volume(s.axes) for s in walk(block) if isinstance(s, Value)), default=1)
    has_points = loop is not None and loop.kind == "points"
    has_tiles = any(isinstance(s, Value) and s.axes for s in walk(block))
    if (has_points and largest < _WORTH_A_TEAM) or not has_tiles:
        alone = stage(block, 1, knobs)
        tiles = [buffer for buffer in alone.buffers if buffer.axes]
        is_small = sum(buffer.expected_size for buffer in tiles) <= _PRIVATE_ELEMENTS
        if is_small and all(buffer.is_bounded for buffer in tiles):
            return alone
    return stage(block, invocations, knobs)


def may_wait(block: Block) -> bool:
    """Whether a point may spin until another, which must then not share its subgroup, goes on."""
    loops = (s for s in walk(block) if isinstance(s, Loop) and s.kind == "while")
    return any(isinstance(s, Store) and s.previous for loop in loops for s in walk(loop.body))
