"""One call of a user's function, with its arguments taken apart into leaves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.tracing.structure import leaf_names, unflatten
from tunewright.runtime.residence.placement import adopted
from tunewright.runtime.signature import ARRAY_TYPES, describe, unmapped
from tunewright.support.errors import Error


class Call(NamedTuple):
    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: Hashable

    def plain(self, *leaves: Any) -> Any:
        """Run the function itself, on other leaves."""
        from tunewright.runtime.residence.home import run_at_home

        return run_at_home(self.function, *unflatten(leaves, self.structure, lambda _: None))

    def on_leaves(self) -> Callable[..., Any]:
        """The function as one of leaves that are on the host. It keeps none of this call's."""
        function, structure = self.function, self.structure
        if structure is None:
            return function

        def rebuilt(*leaves: Any) -> Any:
            args, kwargs = unflatten(leaves, structure, lambda _: None)
            return function(*args, **kwargs)

        return rebuilt

    def at_home(self) -> Call:
        """The same call, on NumPy copies of the arrays that are on a device."""
        from tunewright.runtime.residence.home import brought_home

        return self._replace(leaves=brought_home(self.leaves))

    def borrowed(self) -> Call:
        """The same call, with tensors, maps of files and others' GPU arrays taken as ours."""
        if (plain := unmapped(self.leaves)) is not self.leaves:
            return self._replace(leaves=plain).borrowed()
        try:
            own = {key: adopted(leaf) for key, leaf in {id(x): x for x in self.leaves}.items()}
        except Error:
            own = None
        if own is None:  # Once more, for an error that has the name.
            own = {id(leaf): adopted(leaf, f"argument {name}") for name, leaf in self.named()}
        return self._replace(leaves=[own[id(leaf)] for leaf in self.leaves])

    def named(self) -> Iterable[tuple[str, Any]]:
        code = getattr(self.function, "__code__", None)
        parameters = code.co_varnames[: code.co_argcount] if code else ()
        names = leaf_names(parameters, len(self.leaves), self.structure)
        return zip(names, self.leaves, strict=True)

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
            (leaf.dtype, leaf.shape, leaf.strides) if type(leaf) in ARRAY_TYPES else type(leaf)
            for leaf in self.leaves
        )
        return self.structure, *layouts

    def describe(self) -> str:
        return describe(self.leaves)
