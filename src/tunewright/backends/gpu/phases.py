"""Cuts a kernel into phases, one for each parallel loop, and a script that the host runs.

A GPU has no barrier across its groups, so the end of a launch serves as one. The host computes the
scalars that need no memory, and so raises hoisted failures without waiting for the device. Other
code between parallel loops becomes a phase of one group. Values pass between phases through
workspaces, unless they are cheap to compute again.

Needs tile sizes, and bounds checks if there are to be any.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tunewright.backends.gpu import mailbox
from tunewright.backends.gpu.regions import Phase, Region, make_phase, values_used
from tunewright.backends.gpu.script import Script, Step
from tunewright.ir.analysis import volume, written_arrays
from tunewright.ir.dtypes import is_half
from tunewright.ir.nodes import (
    AMBIENT,
    Array,
    Block,
    Carry,
    Definition,
    Fail,
    Loop,
    Span,
    Statement,
    Store,
    Value,
    defined_in,
    walk,
)
from tunewright.ir.ops import POINTWISE

__all__ = ["Phase", "split_phases"]


def split_phases(
    definition: Definition, workspaces: Sequence[Array] = ()
) -> tuple[Script, list[Phase]]:
    """Workspaces are arrays beside the parameters, which the script allocates in C order."""
    return _Splitter(definition, workspaces).run()


class _Splitter:
    def __init__(self, definition: Definition, workspaces: Sequence[Array]) -> None:
        self._definition = definition
        self._written = written_arrays(definition.body)
        self._slots: dict[Array | Value, int] = {p: n for n, p in enumerate(definition.parameters)}
        """All that the host has, or has had."""
        self._read: list[Value] = []
        self._forgotten: set[Value] = set()
        """Read back inside a loop that has ended, and that may not have run."""
        self._unallocated = set(workspaces)
        self._prologue: list[Step] = []
        self._steps: list[Step] = []
        self._open = Region()
        self._regions: dict[Region, tuple[list[Step], Step]] = {}
        """With the step that dispatches each, and the block in which that stands."""
        self._deferred: set[Value] = set()
        """Each phase that needs one of these computes it."""
        self._producers: dict[Value, Region] = {}
        self._homes: dict[Value, Array] = {}

    def run(self) -> tuple[Script, list[Phase]]:
        self._block(self._definition.body)
        phases: list[Phase] = []
        for region, (steps, step) in self._regions.items():
            phase, sources = make_phase(region, f"{self._definition.name}_{len(phases)}")
            if not phase.definition.body:
                del steps[_position(step, steps)]
                continue
            step[1:3] = len(phases), self._slots_of(sources)
            step.append([mailbox.describe(message) for message in phase.messages])
            phases.append(phase)
        return Script([*self._prologue, *self._steps]), phases

    # The host's values

    def _on_host(self, value: Value) -> bool:
        return value.op in AMBIENT or (value in self._slots and value not in self._forgotten)

    def _slot(self, thing: Array | Value) -> int:
        if thing in self._slots:
            return self._slots[thing]
        slot = self._slots[thing] = len(self._slots)
        if isinstance(thing, Value) and thing.op == "constant":
            digits = thing.attribute.tobytes().hex()
            self._prologue.append(["constant", slot, thing.dtype.name, digits])
        elif isinstance(thing, Value) and thing.op == "extent":
            array, dimension = thing.attribute
            self._prologue.append(["extent", slot, self._slots[array], dimension])
        return slot

    def _slots_of(self, things: Iterable[Array | Value]) -> list[int]:
        return [self._slot(thing) for thing in things]

    def _compute_on_host(self, value: Value) -> bool:
        if not (_is_plain_scalar(value) and all(map(self._on_host, value.operands))):
            return False
        operands = self._slots_of(value.operands)
        self._steps.append(["compute", self._slot(value), value.dtype.name, value.op, operands])
        return True

    def _bring_home(self, values: Iterable[Value]) -> None:
        missing = [value for value in dict.fromkeys(values) if not self._on_host(value)]
        workspaces = [self._keep(value) for value in missing]
        if missing:
            self._close()
        for value, workspace in zip(missing, workspaces, strict=True):
            self._steps.append(["read", self._slot(value), self._slot(workspace)])
        self._read += missing
        self._forgotten -= {*missing}

    # Workspaces

    def _allocation(self, workspace: Array) -> Step:
        extents = self._slots_of(workspace.shape)
        return ["allocate", self._slot(workspace), workspace.dtype.name, extents]

    def _workspace_for(self, value: Value) -> Array:
        strides = [*[None] * len(value.axes), 1][1:]
        size, shape = volume(value.axes) * value.dtype.itemsize, (a.length for a in value.axes)
        return Array(f"kept{len(self._slots)}", value.dtype, tuple(strides), size, tuple(shape))

    def _keep(self, value: Value) -> Array:
        """A new workspace, in which the open region leaves the value."""
        workspace = self._workspace_for(value)
        self._steps.append(self._allocation(workspace))
        self._open.kept.append((value, workspace))
        return workspace

    def _home_of(self, value: Value) -> Array:
        """Where the region that computes the value leaves it."""
        if value not in self._homes:
            producer = self._producers[value]
            workspace = self._homes[value] = self._workspace_for(value)
            steps, step = self._regions[producer]
            steps.insert(_position(step, steps), self._allocation(workspace))
            producer.kept.append((value, workspace))
        return self._homes[value]

    # Statements

    def _block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Value):
                self._value(statement)
            elif isinstance(statement, Loop) and statement.parallel:
                self._parallel(statement)
            elif isinstance(statement, Loop) and _launches(statement):
                self._host_loop(statement)
            elif isinstance(statement, Loop) and self._is_check(statement):
                self._check(statement)
            elif isinstance(statement, Fail) and all(map(self._on_host, statement.operands)):
                self._close()
                operands = self._slots_of(statement.operands)
                self._steps.append(["fail", statement.error, list(statement.texts), operands])
            else:
                self._add(statement)
        self._close()

    def _value(self, value: Value) -> None:
        if self._compute_on_host(value):
            return
        self._bring_home(axis.length for axis in value.axes)  # A workspace may need them.
        is_costly = value.op in ("reduce", "dot", "scan")
        may_change = value.op == "load" and value.attribute in self._written
        at_hand = all(self._on_host(each) or each in self._deferred for each in value.operands)
        if at_hand and not (is_costly or may_change):
            self._deferred.add(value)
        else:
            self._add(value)

    def _add(self, statement: Statement) -> None:
        if isinstance(statement, Loop):
            for inner in walk(statement.body):
                if isinstance(inner, Value):
                    self._compute_on_host(inner)
        self._open.statements.append(statement)
        self._producers |= dict.fromkeys(_defined_by(statement), self._open)

    def _parallel(self, loop: Loop) -> None:
        self._bring_home(loop.operands)
        self._close()
        self._add(loop)
        self._close(loop.spans)

    def _is_check(self, loop: Loop) -> bool:
        """Whether it only branches on what the host has, and perhaps fails."""
        own = defined_in(loop)
        is_plain = all(
            isinstance(each, Fail)
            or (isinstance(each, Loop) and each.kind == "if")
            or (isinstance(each, Value) and _is_plain_scalar(each))
            for each in walk([loop])
        )
        return is_plain and all(v in own or self._on_host(v) for v in values_used([loop]))

    def _check(self, loop: Loop) -> None:
        """Values that wait for a phase can go on waiting, but effects come before a failure."""
        if not all(isinstance(each, Value) for each in self._open.statements):
            self._close()
        waiting, self._open = self._open, Region()
        self._host_loop(loop)
        self._open = waiting

    def _host_loop(self, loop: Loop) -> None:
        scalars = [carry for carry in loop.carries if not carry.current.axes]
        tiles = [carry for carry in loop.carries if carry.current.axes]
        self._bring_home(value for value in loop.operands if not value.axes)
        for carry in tiles:
            self._homes[carry.current] = self._homes[carry.final] = self._keep(carry.initial)
        self._close()
        spans = [[*self._cut(span), *self._counters(span)] for span in loop.spans]
        self._slots_of(carry.current for carry in scalars)
        outer, self._steps, read_before = self._steps, [], len(self._read)
        self._block(loop.body)
        self._bring_home(carry.following for carry in scalars)
        for carry in tiles:
            self._hand_on(carry)
        self._close()
        body, self._steps = self._steps, outer
        self._forgotten.update(self._read[read_before:])
        carries = [self._slots_of([c.initial, c.current, c.following, c.final]) for c in scalars]
        condition = loop.condition and self._slot(loop.condition)
        self._steps.append(["repeat", loop.kind, condition, spans, carries, body])

    def _hand_on(self, carry: Carry) -> None:
        if carry.following is not carry.current:
            self._open.kept.append((carry.following, self._homes[carry.current]))

    def _cut(self, span: Span) -> list[int | None]:
        return [self._slot(span.begin), self._slot(span.end), span.size]

    def _counters(self, span: Span) -> list[int | None]:
        is_ragged = span.axis.static is None
        return [self._slot(span.start), self._slot(span.axis.length) if is_ragged else None]

    def _close(self, spans: Sequence[Span] = ()) -> None:
        """Ends the open region, having found where each value that it uses comes from."""
        region, self._open = self._open, Region()
        if not (region.statements or region.kept):
            return
        borrowed: Block = []
        seen = {value for statement in region.statements for value in _defined_by(statement)}
        kept = [value for value, _ in region.kept]
        pending = [(value, False) for value in [*values_used(region.statements), *kept][::-1]]
        while pending:
            value, is_ready = pending.pop()
            if is_ready:
                borrowed.append(value)
            elif self._on_host(value):
                if value.op != "constant" and value not in region.given:
                    region.given.append(value)
            elif value not in seen:
                seen.add(value)
                if value in self._deferred:
                    pending += [(value, True), *((each, False) for each in value.operands)]
                else:
                    region.loaded[value] = self._home_of(value)
                pending += [(axis.length, False) for axis in value.axes]
        region.statements[:0] = borrowed
        self._allocate_workspaces(region)
        step = ["dispatch", None, None, [self._cut(span) for span in spans]]
        self._steps.append(step)
        self._regions[region] = self._steps, step

    def _allocate_workspaces(self, region: Region) -> None:
        for statement in walk(region.statements):
            if isinstance(statement, Store) and statement.array in self._unallocated:
                self._unallocated.remove(statement.array)
                self._steps.append(self._allocation(statement.array))


def _launches(loop: Loop) -> bool:
    return any(isinstance(each, Loop) and each.parallel for each in walk(loop.body))


def _is_plain_scalar(value: Value) -> bool:
    computes = value.op in POINTWISE or value.op == "cast"
    return computes and not value.axes and not is_half(value.dtype)


def _defined_by(statement: Statement) -> set[Value]:
    if isinstance(statement, Loop):
        return defined_in(statement)
    result = statement.previous if isinstance(statement, Store) else statement
    return {result} if isinstance(result, Value) else set()


def _position(step: Step, steps: list[Step]) -> int:
    return next(number for number, each in enumerate(steps) if each is step)
