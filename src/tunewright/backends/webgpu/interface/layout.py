"""What a shader tells its launcher."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """An array that the shader reaches through functions named `<name>_<operation>`."""

    name: str
    cell: str
    """The WGSL type of its buffer's elements. Narrow elements share a cell."""
    item: int
    """The bytes of one of the array's elements."""
    written: bool
    operations: tuple[str, ...]
    source: tuple[Any, ...]
    """`argument` and its position, `mailbox`, or `scratch` and the factors of one group's length:
    a constant, and the positions of scalar arguments."""


class Word(NamedTuple):
    """A 32-bit field of the uniform `launch`.

    | kind | holds |
    | --- | --- |
    | `first`, `end` | the flat numbers of this dispatch's first group, and of that after its last |
    | `row` | the workgroups along x |
    | `tiles` | the tiles along span `subject` |
    | `bits` | word `part` of argument `subject` |
    | `index` | argument `subject`, whose magnitude may not pass `part` |
    | `start` | where slot `subject` has its first element, counted in elements |
    | `stride` | the stride of slot `subject` along dimension `part` |
    """

    name: str
    kind: str
    subject: int = 0
    part: int = 0


class Layout(NamedTuple):
    slots: tuple[Slot, ...]
    words: tuple[Word, ...]

    def to_json(self) -> dict[str, Any]:
        return {"slots": self.slots, "words": self.words}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Layout:
        slots = tuple(
            Slot(name, cell, item, written, tuple(operations), tuple(source))
            for name, cell, item, written, operations, source in data["slots"]
        )
        return cls(slots, tuple(Word(*word) for word in data["words"]))
