"""The shader of one phase: each workgroup finds its tile, and runs the schedule on it."""

from __future__ import annotations

from typing import Any, NamedTuple

from tunewright.backends.webgpu.emit.buffers import Buffers
from tunewright.backends.webgpu.emit.frame import Frame, Job
from tunewright.backends.webgpu.emit.loops import visit
from tunewright.backends.webgpu.emit.steps import Steps, enter_tile
from tunewright.backends.webgpu.schedule.records import Spread
from tunewright.backends.webgpu.schedule.spreads import share_out
from tunewright.ir.dtypes import INT32, INT64
from tunewright.ir.nodes import Array, Span, Value, walk
from tunewright.support.errors import DeviceError

_BY_SUBGROUP = {
    "subgroup_id": "subgroup_number",
    "subgroup_size": "subgroup_width",
    "subgroup_invocation_id": "subgroup_lane",
}


class Shader(NamedTuple):
    source: str
    entry: str
    layout: dict[str, Any]


def emit_shader(job: Job, entry: str) -> Shader:
    frame, loop = Frame(job), job.phase.loop
    _require_widths(frame)
    buffers, spans = Buffers(frame), loop.spans if loop else ()
    steps = Steps(frame, buffers)
    with frame.code.block():
        _find_tile(frame, spans)
        points = [span for span in spans if loop and loop.kind == "points"]
        # Invocations that work alone share out the points. A team takes them one by one.
        alone = job.invocations if frame.team == 1 else 1
        spread = Spread(share_out([span.axis for span in points], alone))
        with visit(frame, spread, alone) as (at,):
            for span in points:
                frame.names[span.start] = _advanced(frame, span, at[span.axis].text)
            steps.emit(job.schedule.steps)
            if any(span.size != 1 for span in points) and frame.team > 1:
                frame.barriers.flush()
    body = [*_lane(frame), *frame.code.lines, frame.interface.epilogue()]
    builtins = _BY_SUBGROUP if frame.uses_subgroups else {"local_invocation_index": "invocation"}
    parameters = [f"@builtin({builtin}) {name}: u32" for builtin, name in builtins.items()]
    header = frame.interface.entry(entry, job.invocations, parameters)
    function = "\n".join([header, *(f"    {line}" for line in body), "}"])
    declarations = frame.interface.declarations() + "\n".join(buffers.declarations())
    parts = (declarations, frame.scalars.functions(), function)
    source = "\n\n".join(part.strip() for part in parts if part) + "\n"
    return Shader(source, entry, frame.interface.layout())


def _require_widths(frame: Frame) -> None:
    """A user who has no 64-bit array would not know from the dtype alone what to change."""
    definition = frame.job.phase.definition
    values = [each for each in walk(definition.body) if isinstance(each, Value)]
    arrays = [each for each in definition.parameters if isinstance(each, Array)]
    if frame.job.capabilities.int64 or any(array.dtype.itemsize == 8 for array in arrays):
        return
    if any(frame.widths.held(value) == INT64 for value in values):
        raise DeviceError(
            f"{definition.name} computes with an int64, such as a Python integer, that may not fit "
            "32 bits, and this WebGPU adapter lacks the feature shader-int64; "
            "make that number an np.int32, or use another device"
        )


def _lane(frame: Frame) -> list[str]:
    if not frame.uses_subgroups:
        return ["let lane = i32(invocation);"]
    # WGSL does not say how local invocation indices fall into subgroups.
    return [
        "let subgroup = i32(subgroup_width);",
        "let lane = i32(subgroup_number * subgroup_width + subgroup_lane);",
    ]


def _find_tile(frame: Frame, spans: tuple[Span, ...]) -> None:
    """Neighbouring groups lie along the last span."""
    left = frame.interface.group()
    for number, span in reversed(list(enumerate(spans))):
        tile = left
        if number:
            count = frame.interface.tiles(number)
            tile = f"{left} % {count}"
            left = frame.code.let("outer", f"{left} / {count}")
        dtype = frame.widths.held(span.start)
        size = frame.scalars.literal(dtype.type(span.size))
        start = f"{frame.scalars.cast(f'({tile})', INT32, dtype)} * {size}"
        if span.begin.known != 0:
            start = f"{frame.scalar(span.begin, dtype)} + {start}"
        enter_tile(frame, span, frame.code.let(f"{span.axis.name} start", start))


def _advanced(frame: Frame, span: Span, steps: str) -> str:
    if steps == "0":
        return frame.names[span.start]
    distance = frame.scalars.cast(steps, INT32, frame.widths.held(span.start))
    return frame.code.let(span.axis.name, f"{frame.names[span.start]} + {distance}")
