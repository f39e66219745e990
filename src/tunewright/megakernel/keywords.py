"""Tells an op's own keywords from those of `submit`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

_OPTIONS = ("after", "priority", "tenant")


class _Unset:
    def __repr__(self) -> str:
        return "<default>"


UNSET: Any = _Unset()


def positional_names(op: Any) -> tuple[str | None, ...]:
    """For each position, the keyword that means the same, if there is one."""
    return tuple(
        each.name if each.kind is each.POSITIONAL_OR_KEYWORD else None
        for each in _parameters(op, follow_wrapped=False)
    )


def clashes(op: Any) -> dict[str, float]:
    """The op's parameters that are named like an option, with their positions."""
    return {
        each.name: math.inf if each.kind is each.KEYWORD_ONLY else position
        for position, each in enumerate(_parameters(op, follow_wrapped=True))
        if each.name in _OPTIONS and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def refuse_ambiguous(
    op: str, positions: Mapping[str, float], options: Sequence[Any], positional_count: int
) -> None:
    for name, value in zip(_OPTIONS, options, strict=True):
        if value is not UNSET and positions.get(name, -1) >= positional_count:
            raise TypeError(
                f"{name}= could be meant for the megakernel or for {op}, which has a parameter of "
                "that name; pass the op's own by position, or rename it"
            )


def _parameters(op: Any, follow_wrapped: bool) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(op.__wrapped__, follow_wrapped=follow_wrapped)
    except (TypeError, ValueError):  # Some built-in functions have none.
        return []
    return list(signature.parameters.values())
