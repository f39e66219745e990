"""Why sections do not glue."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Literal

from tunewright.support.errors import Error


class Obstruction(Error, ValueError):
    """`opens` holds the open whose section is missing, or the two that disagree.

    `index` is the first place of the global section where that shows. A patch is named by its
    position in the list, and a gap between patches has no open.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["missing", "mismatch"],
        index: tuple[int, ...],
        opens: tuple[Hashable, ...],
    ) -> None:
        super().__init__(message)
        self.kind, self.index, self.opens = kind, index, opens

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.kind, self.index, self.opens), vars(self)
