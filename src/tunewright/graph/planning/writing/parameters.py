"""A fused kernel's parameters, with the arguments that launch it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.nodes import Node
from tunewright.graph.planning.fusing.domain import Domain
from tunewright.graph.planning.fusing.indexing import Dim, Linear, Lookup
from tunewright.ir.analysis import power_at_most
from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import DType
from tunewright.ir.nodes import Array, Value
from tunewright.runtime.program import Number, View
from tunewright.runtime.size_classes import SHORT, fixed_stride


class Place(NamedTuple):
    slot: int
    dtype: DType
    address: Linear
    chunked: tuple[Dim, int] | None = None
    """A variable for each of whose chunks there is one element, and the chunks' length."""


class Parameters:
    def __init__(self, builder: Builder, domain: Domain, names: Mapping[int, str]) -> None:
        self._builder = builder
        self._domain = domain
        self._names = names
        self._arrays: dict[Place, Array] = {}
        self._scalars: dict[Hashable, Value] = {}
        self.arguments: list[Any] = []
        self.reach = 0
        """The largest byte offset, or position in a reduction."""

    def _scalar(self, key: Hashable, name: str, argument: Number | np.generic) -> Value:
        if key not in self._scalars:
            self.arguments.append(argument)
            self._scalars[key] = self._builder.scalar(name, argument.dtype)
        return self._scalars[key]

    def length(self, dim: Dim, name: str = "extent") -> Value:
        extent = self._domain.extents[dim]
        if self._domain.is_static(dim) and not isinstance(dim, Lookup):
            return self._builder.constant(extent)
        return self._scalar(dim, name, np.int64(extent))

    def count(self, key: Hashable, name: str, number: int) -> Value:
        """An integer that follows from the shapes, and so is compiled in only if it is small."""
        if abs(number) <= SHORT:
            return self._builder.constant(number)
        return self._scalar(key, name, np.int64(number))

    def number(self, node: Node) -> Value:
        argument: Any = node.attribute
        if node.op == "number":
            argument = Number(node.attribute, node.dtype)
            return self._scalar(argument, self._names.get(node.attribute, "derived"), argument)
        if node.dtype.kind != "f" or abs(argument) in (0, 1) or not np.isfinite(argument):
            return self._builder.constant(argument, node.dtype)
        # A float costs nothing as an argument, and then another value needs no new code.
        return self._scalar((node.dtype, argument.tobytes()), "constant", argument)

    def array(self, place: Place) -> Array:
        if place in self._arrays:
            return self._arrays[place]
        domain, item = self._domain, place.dtype.itemsize
        dims, chunks = domain.dims_of(place.address), dict(filter(None, [place.chunked]))
        strides = [dict(place.address.terms)[dim] for dim in dims]
        shape = [-(-domain.extents[dim] // chunks.get(dim, 1)) for dim in dims]
        hints = [-(-domain.hint(dim) // power_at_most(chunks.get(dim, 1))) for dim in dims]
        self.reach = max(self.reach, sum(abs(s) * n for s, n in zip(strides, shape, strict=True)))
        rows = [domain.extents[dim] for dim in dims if domain.is_static(dim)]
        fixed = [fixed_stride(stride, item, rows) for stride in strides]
        own = [dim in chunks or isinstance(dim, Lookup) for dim in dims]
        extents = [None if its else self.length(d) for d, its in zip(dims, own, strict=True)]
        view = View(place.slot, place.dtype, place.address.offset, tuple(shape), tuple(strides))
        self.arguments.append(view)
        name, size = self._names[place.slot], math.prod(hints) * item
        self._arrays[place] = self._builder.array(name, place.dtype, fixed, size, extents)
        return self._arrays[place]
