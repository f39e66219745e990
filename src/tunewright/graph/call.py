"""One call of a user's function, with its arguments taken apart into leaves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.tracing.structure import unflatten


class Call(NamedTuple):
    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: Hashable

    def plain(self, *leaves: Any) -> Any:
        """Run the function itself, on other leaves."""
        args, kwargs = unflatten(leaves, self.structure, lambda _: None)
        return self.function(*args, **kwargs)

    def outline(self) -> Hashable:
        """Equal for all calls that one program could serve."""
        layouts = (
            (leaf.dtype, leaf.shape, leaf.strides) if type(leaf) is np.ndarray else type(leaf)
            for leaf in self.leaves
        )
        return self.structure, *layouts

    def describe(self) -> str:
        return ", ".join(
            f"{leaf.dtype}[{','.join(map(str, leaf.shape))}]"
            if isinstance(leaf, np.ndarray)
            else type(leaf).__name__
            for leaf in self.leaves
        )
