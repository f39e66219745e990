"""Which arrays would share memory in NumPy: buffers, the views onto them, and their strides.

Strides serve only to tell a view from a copy. They are None where NumPy's choice is not modelled.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from tunewright.graph.nodes import Node, Shape
from tunewright.runtime.views import Strides


@dataclass(eq=False)
class Buffer:
    node: Node
    """What it holds now."""
    slot: int | None = None
    """Its place among the leaves, if it is an argument."""
    captured: NDArray[Any] | None = None
    possible_aliases: list[Buffer] = field(default_factory=list)
    """One list, shared by buffers that NumPy may or may not keep in the same memory."""

    resident: Node | None = None
    """The last node to lie in memory that is this buffer's alone, which a kernel may change."""
    unset: Node | None = None
    """The node that stands for its contents before anything has been written."""

    origin: Node | None = None
    """The input that stands for a captured array."""
    is_constant: bool = False
    """It stands for an array of the function's own, which a write to the buffer would miss."""
    is_written: bool = False
    is_uncertain: bool = False
    """One of its possible aliases has been written, so that its contents are unknown."""

    def hold(self, node: Node) -> None:
        self.node, self.is_written = node, True
        for other in self.possible_aliases:
            other.is_uncertain = other is not self

    def may_alias(self, other: Buffer) -> None:
        self.possible_aliases = other.possible_aliases = other.possible_aliases or [other]
        self.possible_aliases.append(self)


def dense_strides(shape: Shape, itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def long_strides(shape: Shape, strides: tuple[int, ...]) -> list[int]:
    return [stride for extent, stride in zip(shape, strides, strict=True) if extent > 1]


def in_c_order(shape: Shape, strides: Strides, *, skip_broadcast: bool = True) -> bool:
    """Whether NumPy, keeping this array's order, would lay a result out in C order."""
    if strides is None:
        return False
    sizes = [abs(s) for s in long_strides(shape, strides) if s or not skip_broadcast]
    return sizes == sorted(sizes, reverse=True)
