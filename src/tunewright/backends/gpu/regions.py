"""Makes a kernel of its own, a phase, from some statements of another."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tunewright.ir.nodes import Array, Block, Definition, Fail, Loop, Print, Store, Value, walk
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.rewriter import Rewriter


class Phase(NamedTuple):
    """One launch on a GPU.

    Its parameters are the arrays that it accesses, whose shapes mean nothing here, then scalars.
    Its body is pure values and then `loop`. With no such loop, it runs once, in one group.
    """

    definition: Definition
    origins: tuple[Array | Value, ...] = ()
    """What each parameter stands for in the whole kernel."""

    @property
    def loop(self) -> Loop | None:
        last = self.definition.body[-1] if self.definition.body else None
        return last if isinstance(last, Loop) and last.parallel else None

    @property
    def messages(self) -> dict[Fail | Print, int]:
        """Their numbers in the mailbox."""
        found = (each for each in walk(self.definition.body) if isinstance(each, Fail | Print))
        return {message: number for number, message in enumerate(found, 1)}


@dataclass(eq=False)
class Region:
    statements: Block = field(default_factory=list)
    given: list[Value] = field(default_factory=list)
    """Scalars that the host has."""
    loaded: dict[Value, Array] = field(default_factory=dict)
    """Values that earlier phases have left in workspaces."""
    kept: list[tuple[Value, Array]] = field(default_factory=list)
    """Values that it leaves there."""


def values_used(block: Block) -> Iterator[Value]:
    for statement in walk(block):
        yield from statement.operands
        if isinstance(statement, Loop):
            yield from (carry.following for carry in statement.carries)
        elif isinstance(statement, Value):
            yield from (axis.length for axis in statement.axes)


def make_phase(region: Region, name: str) -> tuple[Phase, list[Array | Value]]:
    """The phase, and what each of its parameters stands for."""
    copier = _Copier(name, {*region.given})
    build = copier.builder
    for number, value in enumerate(region.given):
        copier.values[value] = build.scalar(_name_of(value, number), value.dtype)
    for value, workspace in region.loaded.items():
        copier.values[value] = build.load(workspace, copier.positions(value))
    copier.block(region.statements)
    for value, workspace in region.kept:
        build.store(workspace, copier.positions(value), copier.new(value))

    definition = remove_dead_values(build.finish())
    used = set(values_used(definition.body))
    scalars = {value: copier.values[value] for value in region.given}
    scalars = {value: scalar for value, scalar in scalars.items() if scalar in used}
    arrays = list(dict.fromkeys(_arrays_accessed(definition.body)))
    phase = Phase(replace(definition, parameters=(*arrays, *scalars.values())), (*arrays, *scalars))
    return phase, [*arrays, *scalars]


def _arrays_accessed(block: Block) -> Iterator[Array]:
    for statement in walk(block):
        if isinstance(statement, Store):
            yield statement.array
        elif isinstance(statement, Value) and statement.op == "load":
            yield statement.attribute


def _name_of(value: Value, number: int) -> str:
    if value.op == "extent":
        array, dimension = value.attribute
        return f"{array.name}_extent{dimension}"
    return str(value.attribute) if value.op == "scalar" else f"given{number}"


class _Copier(Rewriter):
    def __init__(self, name: str, given: Container[Value]) -> None:
        super().__init__(Definition(name, (), []))
        self._given = given

    def positions(self, value: Value) -> list[Value]:
        return [self.builder.iota(axis) for axis in self.new_axes(value.axes)]

    def value(self, value: Value) -> Value:
        return self.values[value] if value in self._given else super().value(value)

    def message(self, message: Fail | Print) -> None:
        is_breakpoint = isinstance(message, Print) and message.names is not None
        if not is_breakpoint:
            super().message(message)
