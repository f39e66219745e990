"""The calls that a variant serves: how its arguments nest, and what each leaf must be."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tunewright.artifacts.fields import (
    Malformed,
    fields,
    integer,
    listed,
    natural,
    one_of,
    require,
    typed,
)
from tunewright.artifacts.values import (
    TYPE_NAMES,
    TYPES,
    ValueWriter,
    dtype_name,
    read_dtype,
    read_value,
)
from tunewright.ir.dtypes import DType
from tunewright.runtime.signature import ARRAY_TYPES, describe, same_value
from tunewright.support.errors import ArtifactError

Sizes = tuple[int | None, ...]


class Mismatch(ArtifactError):
    """A variant does not serve a call."""


class ArrayLeaf(NamedTuple):
    name: str
    dtype: DType
    shape: Sizes
    """None is any extent, up to the one in `longest`."""
    strides: Sizes
    longest: Sizes
    reach: int | None
    """Its count of elements, and the sum of each extent times its stride, must be below this."""
    planned: int
    """The count of elements that it was exported with."""

    def __str__(self) -> str:
        extents = (
            (f"up to {most}" if most else "any") if extent is None else str(extent)
            for extent, most in zip(self.shape, self.longest, strict=True)
        )
        return f"{self.dtype}[{','.join(extents)}]"

    def objection(self, value: Any) -> str | None:
        if type(value) not in ARRAY_TYPES:
            return f"an array of {self}, not a {type(value).__name__}"
        shape, strides = value.shape, value.strides
        sizes = zip(shape, self.shape, self.longest, strict=True)
        if (value.dtype, len(shape)) != (self.dtype, len(self.shape)) or not all(
            fixed in (None, extent) and extent <= (most or extent) for extent, fixed, most in sizes
        ):
            return f"{self}, not {describe([value])}"
        steps = list(zip(shape, strides, self.strides, strict=True))
        if value.size and any(n > 1 and fixed not in (None, stride) for n, stride, fixed in steps):
            return f"of strides {self.strides}, not {strides}".replace("None", "any")
        if self.reach and max(value.size, sum(n * abs(s) for n, s, _ in steps)) >= self.reach:
            return "small enough for offsets of 32 bits"
        return None


class NumberLeaf(NamedTuple):
    name: str
    type: type
    most: int | None = None

    def __str__(self) -> str:
        return TYPE_NAMES[self.type]

    def objection(self, value: Any) -> str | None:
        if type(value) is not self.type:
            return f"of type {self}, not {TYPE_NAMES.get(type(value), type(value).__name__)}"
        number: Any = value
        return None if self.most is None or number <= self.most else f"at most {self.most}"


class ValueLeaf(NamedTuple):
    name: str
    value: Any

    def __str__(self) -> str:
        return repr(self.value)

    def objection(self, value: Any) -> str | None:
        is_same = same_value(value, self.value)
        return None if is_same else f"{self}, which is compiled in, not {value!r:.60}"


Leaf = ArrayLeaf | NumberLeaf | ValueLeaf


class Branch(NamedTuple):
    """A container among the arguments. None, in the place of a branch, is a leaf."""

    kind: str
    keys: tuple[Any, ...]
    """A dict's keys, or a named tuple's fields."""
    children: tuple[Branch | None, ...]


class Interface(NamedTuple):
    positional: tuple[str, ...]
    """The parameters that can be given by position. Further ones are `args[0]` and so on."""
    arguments: Mapping[str, Branch | None]
    """Those that a call gives, in the order of their leaves."""
    leaves: tuple[Leaf, ...]
    defaults: Mapping[str, Any]
    gathered: tuple[str, ...] = ()
    """The keywords that go into a `**` parameter, where the function can see their order."""

    def __str__(self) -> str:
        return ", ".join(f"{leaf.name}: {leaf}" for leaf in self.leaves)

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = argument_names(self.positional, len(args))
        if twice := kwargs.keys() & names:
            raise Mismatch(f"{min(twice)} is given twice")
        given = {**self.defaults, **dict(zip(names, args, strict=True)), **kwargs}
        if given.keys() != self.arguments.keys():
            raise Mismatch(f"it takes ({', '.join(self.arguments)}), not ({', '.join(given)})")
        if tuple(name for name in kwargs if name in self.gathered) != self.gathered:
            raise Mismatch(f"its keywords must come in the order {', '.join(self.gathered)}")
        leaves: list[Any] = []
        for name, branch in self.arguments.items():
            if not _take_apart(given[name], branch, leaves):
                raise Mismatch(
                    f"{name} must have the containers and keys that it was exported with"
                )
        return leaves

    def is_flat(self, count: int) -> bool:
        """Whether so many positional arguments are its first leaves, just as they are given."""
        names = argument_names(self.positional, count)
        return not any(self.arguments.values()) and names == list(self.arguments)[:count]

    def check(self, values: Sequence[Any]) -> None:
        for leaf, value in zip(self.leaves, values, strict=True):
            if objection := leaf.objection(value):
                raise Mismatch(f"{leaf.name} must be {objection}")

    def distance(self, values: Sequence[Any]) -> float:
        """How far the arrays' sizes are from those that its code was chosen for."""
        pairs = zip(self.leaves, values, strict=True)
        sizes = ((leaf.planned, value.size) for leaf, value in pairs if type(leaf) is ArrayLeaf)
        return sum(abs(math.log((planned + 1) / (size + 1))) for planned, size in sizes)


def argument_names(positional: Sequence[str], count: int) -> list[str]:
    return [*positional[:count], *(f"args[{n}]" for n in range(count - len(positional)))]


def _take_apart(value: Any, branch: Branch | None, leaves: list[Any]) -> bool:
    if branch is None:
        leaves.append(value)
        return True
    kind, keys, children = branch
    if kind == "named_tuple":
        fits = isinstance(value, tuple) and getattr(value, "_fields", None) == keys
    elif kind == "dict":  # A function can see the order of the keys.
        fits = type(value) is dict and tuple(value) == keys
    else:
        fits = type(value) is (tuple if kind == "tuple" else list)
    if not fits or len(value) != len(children):
        return False
    items = zip(value.values() if kind == "dict" else value, children, strict=True)
    return all(_take_apart(item, child, leaves) for item, child in items)


def interface_fields(interface: Interface, values: ValueWriter) -> dict[str, Any]:
    def stored(name: str, value: Any) -> Any:
        try:
            return values.value(value)
        except ArtifactError as problem:
            raise ArtifactError(
                f"the argument {name} is compiled in, and {problem}; export a function that "
                "has it fixed inside"
            ) from None

    def leaf(each: Leaf) -> dict[str, Any]:
        if isinstance(each, ArrayLeaf):
            return {"kind": "array", **each._asdict(), "dtype": dtype_name(each.dtype)}
        if isinstance(each, NumberLeaf):
            return {"kind": "number", **each._asdict(), "type": TYPE_NAMES[each.type]}
        return {"kind": "value", "name": each.name, "value": stored(*each)}

    return {
        "positional": interface.positional,
        "arguments": list(interface.arguments.items()),
        "leaves": [*map(leaf, interface.leaves)],
        "defaults": {name: stored(name, value) for name, value in interface.defaults.items()},
        "gathered": interface.gathered,
    }


def read_interface(stored: Any) -> Interface:
    names, arguments, leaves, defaults, gathered = fields(
        stored, "an interface", "positional arguments leaves defaults gathered"
    )
    pairs = (listed(each, "an argument", 2) for each in listed(arguments, "arguments"))
    interface = Interface(
        tuple(typed(name, str, "a name") for name in listed(names, "positional")),
        {typed(name, str, "a name"): _read_branch(branch) for name, branch in pairs},
        tuple(map(_read_leaf, listed(leaves, "leaves"))),
        {name: read_value(each, ()) for name, each in typed(defaults, dict, "defaults").items()},
        tuple(typed(name, str, "a name") for name in listed(gathered, "gathered")),
    )
    count = _count_leaves(interface.arguments.values())
    require(count == len(interface.leaves), "the arguments do not match their leaves")
    return interface


def _count_leaves(branches: Iterable[Branch | None]) -> int:
    return sum(1 if each is None else _count_leaves(each.children) for each in branches)


def _read_branch(stored: Any) -> Branch | None:
    if stored is None:
        return None
    kind, keys, children = listed(stored, "a container", 3)
    return Branch(
        one_of(kind, ("tuple", "list", "dict", "named_tuple"), "a container"),
        tuple(listed(keys, "keys")),
        tuple(map(_read_branch, listed(children, "a container's items"))),
    )


def _read_leaf(stored: Any) -> Leaf:
    def sizes(items: Any, rank: int | None, least: int) -> Sizes:
        given = listed(items, "an array's sizes", rank)
        return tuple(None if n is None else integer(n, "a size", least) for n in given)

    kind, name = typed(stored, dict, "a leaf").get("kind"), typed(stored.get("name"), str, "a name")
    if kind == "array":
        names = "kind name dtype shape strides longest reach planned"
        *_, dtype, shape, strides, longest, reach, planned = fields(stored, name, names)
        shape = sizes(shape, None, 0)
        limits = sizes(longest, len(shape), 1), *sizes([reach], 1, 1), natural(planned, "planned")
        strides = sizes(strides, len(shape), -(2**63))
        return ArrayLeaf._make((name, read_dtype(dtype), shape, strides, *limits))
    if kind == "number":
        *_, number, most = fields(stored, name, "kind name type most")
        return NumberLeaf(name, TYPES[one_of(number, TYPES, "a type")], *sizes([most], 1, 0))
    if kind == "value":
        return ValueLeaf(name, read_value(fields(stored, name, "kind name value")[-1], ()))
    raise Malformed(f"{name} is of an unknown kind")
