"""The tables of the functions and methods that kernels can call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Lowering = Callable[..., Any]
"""It takes the context, and then the arguments as the user gave them."""
_L = TypeVar("_L", bound=Lowering)

FUNCTIONS: dict[int, Lowering] = {}
"""By the `id` of the function, since not all that users call can be hashed."""
METHODS: dict[str, Lowering] = {}


def lowers(*functions: object, method: str | None = None) -> Callable[[_L], _L]:
    def register(lowering: _L) -> _L:
        FUNCTIONS.update(dict.fromkeys(map(id, functions), lowering))
        if method:
            METHODS[method] = lowering
        return lowering

    return register
