"""One call of a user's function, with its arguments taken apart into leaves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.tracing.structure import unflatten
from tunewright.runtime.signature import describe


class Call(NamedTuple):
    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: Hashable

    def plain(self, *leaves: Any) -> Any:
        """Run the function itself, on other leaves."""
        args, kwargs = unflatten(leaves, self.structure, lambda _: None)
        return self.function(*args, **kwargs)

    @property
    def arrays(self) -> tuple[Any, ...]:
        return tuple(leaf for leaf in self.leaves if type(leaf) is np.ndarray)

    def over_arrays(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """A function of all the leaves as one of the arrays alone, which trials replace by copies.

        Other leaves must stay themselves, since a program knows an object by its identity.
        """
        if len(self.arrays) == len(self.leaves):
            return run

        def with_arrays(*arrays: Any) -> Any:
            given = iter(arrays)
            return run(*(next(given) if type(x) is np.ndarray else x for x in self.leaves))

        return with_arrays

    def outline(self) -> Hashable:
        """Equal for all calls that one program could serve."""
        layouts: Iterable[Any] = (
            (leaf.dtype, leaf.shape, leaf.strides) if type(leaf) is np.ndarray else type(leaf)
            for leaf in self.leaves
        )
        return self.structure, *layouts

    def describe(self) -> str:
        return describe(self.leaves)
