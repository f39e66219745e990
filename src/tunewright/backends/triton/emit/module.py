"""Writes the module: each phase's functions, the helpers that they call, and the launch record.

A phase's first function assumes what nearly always holds: that lengths are within their hints, and
loop bounds within 32 bits. Its second assumes nothing, and is compiled only if a call needs it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.backends.gpu.phases import Phase
from tunewright.backends.gpu.script import Script
from tunewright.backends.records import AddressType
from tunewright.backends.triton.emit.frame import Frame
from tunewright.backends.triton.emit.statements import Statements
from tunewright.backends.triton.emit.writer import Names
from tunewright.backends.triton.knobs import Plan
from tunewright.backends.triton.launch_record import Function, Launch
from tunewright.backends.triton.scalars import Scalars
from tunewright.backends.triton.schedule.blocks import Blocks, accesses
from tunewright.backends.triton.schedule.messages import MAILBOX, post_messages
from tunewright.backends.triton.schedule.rolling import roll_axes
from tunewright.backends.triton.schedule.scratch import Scratch
from tunewright.ir.analysis import ancestors
from tunewright.ir.nodes import Definition, Value, spans_of, walk

_SMALL_BOUND = 2**30
"""Loop bounds up to this leave room in 32 bits for a tile's padding and for their difference."""
_GROUPS_PER_PROCESSOR = 4
_INDEX_OPS = ("add", "subtract", "multiply", "negative", "minimum", "maximum")


def emit_module(
    script: Script, phases: Sequence[Phase], plan: Plan, address_type: AddressType
) -> tuple[str, str]:
    """The source, and the name of its first function."""
    scalars, names = Scalars(plan.target.platform), Names()
    sources, records = [], []
    for phase in phases:
        definition, functions = post_messages(phase), []
        for general in (False, True):
            name = names.fresh(f"{definition.name} {'general' if general else 'kernel'}")
            narrow = address_type == "int32" and not general and not _has_huge_grid(phase)
            source, function = _emit(
                name, definition, plan, scalars, narrow=narrow, general=general
            )
            sources.append(source)
            functions.append(function)
            if function.groups_per_processor and not function.limits:
                break
        records.append(tuple(functions))
    parts = ["import triton\nimport triton.language as tl", scalars.functions(), *sources]
    launch = Launch(script.to_json(), tuple(records)).to_source()
    return "\n\n\n".join(filter(None, parts)) + f"\n\n{launch}", records[0][
        0
    ].name if records else ""


def _has_huge_grid(phase: Phase) -> bool:
    spans = phase.loop.spans if phase.loop else ()
    return any(abs(end.known or 0) > _SMALL_BOUND for s in spans for end in (s.begin, s.end))


def _emit(
    name: str, definition: Definition, plan: Plan, scalars: Scalars, *, narrow: bool, general: bool
) -> tuple[str, Function]:
    blocks = Blocks(definition.body, plan, trust_hints=not general)
    has_grid = Phase(definition).loop is not None
    definition, scratch = roll_axes(definition, blocks)
    frame = Frame(definition, plan, scalars, narrow)
    limits = _declare_indices(frame, definition)
    for length, size in blocks.assumptions():
        limits[length] = min(size, limits.get(length, size))
    _declare_pointers(frame, scratch)

    loop = Phase(definition).loop if has_grid else None
    persistent = plan.knobs.persistent or _GROUPS_PER_PROCESSOR * bool(
        general or scratch or not loop
    )
    statements = Statements(frame, definition.body)
    statements.block(definition.body[:-1] if loop else definition.body)
    if loop and loop.spans:
        statements.grid(loop, persistent=bool(persistent))
    elif loop:
        statements.block(loop.body)

    body, used = frame.writer.finish()
    parameters = frame.signature.parameters(used)
    listed = "".join(
        f"    {p.name}{': tl.constexpr' if p.type == 'constexpr' else ''},\n" for p in parameters
    )
    places = tuple((frame.signature.places[value], most) for value, most in limits.items())
    function = Function(name, parameters, places, plan.knobs.warps, plan.knobs.stages, persistent)
    return f"@triton.jit\ndef {name}(\n{listed}):\n{body}", function


def _declare_indices(frame: Frame, definition: Definition) -> dict[Value, int]:
    """Gives the limits that their type needs."""
    bounds = [bound for span in spans_of(definition) for bound in (span.begin, span.end)]
    values = (statement for statement in walk(definition.body) if isinstance(statement, Value))
    lengths = [axis.length for value in values for axis in value.axes]
    positions = [index for access in accesses(definition.body) for index in access.indices]
    terms = ancestors([*bounds, *lengths, *positions], lambda value: value.op in _INDEX_OPS)
    indices = [value for value in terms if value.op == "scalar"]
    for value in indices:
        if frame.narrow:
            frame.set_small(value, frame.signature.index(value), _SMALL_BOUND)
        else:
            frame.texts[value] = frame.signature.index(value)
    return dict.fromkeys(indices, _SMALL_BOUND) if frame.narrow else {}


def _declare_pointers(frame: Frame, scratch: Sequence[Scratch]) -> None:
    frame.pointers[MAILBOX] = frame.signature.mailbox()
    for number, place in enumerate(scratch):
        pointer, size = frame.signature.scratch(place, number)
        own_part = f"{pointer} + tl.program_id(0) * {size}"
        frame.pointers[place.array] = frame.writer.define(f"scratch{number}", own_part)
