"""Takes a call's nested arguments apart into leaves, and puts them together again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.purity import is_named_tuple

_are_common_leaves = frozenset({*ARRAY_TYPES, float, int, bool, str, type(None)}).issuperset


def flatten(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Hashable]:
    """The leaves in order, and their structure: None if they are all positional arguments."""
    leaves = [*args, *kwargs.values()]
    if _are_common_leaves(map(type, leaves)):
        return leaves, ((tuple(kwargs), (None,) * len(leaves)) if kwargs else None)
    values, leaves = leaves, []
    children = _take_apart(values, leaves)
    return leaves, ((tuple(kwargs), children) if kwargs or any(children) else None)


def _take_apart(values: Iterable[Any], leaves: list[Any]) -> tuple[Any, ...]:
    """For each value, None if it is a leaf, or else its type, keys and children."""
    children: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is tuple or kind is list or is_named_tuple(kind):
            children.append((kind, None, _take_apart(value, leaves)))
        # Other keys can be equal without being alike, as 1 and 1.0 are.
        elif kind is dict and {str, int}.issuperset(map(type, value)):
            children.append((dict, tuple(value), _take_apart(value.values(), leaves)))
        else:
            children.append(None)
            leaves.append(value)
    return tuple(children)


def unflatten(
    leaves: Sequence[Any], structure: Any, on_container: Callable[[Any], None]
) -> tuple[list[Any], dict[str, Any]]:
    """The positional and keyword arguments. Each container built is shown to `on_container`."""
    if structure is None:
        return list(leaves), {}
    remaining = iter(leaves)

    def build(child: Any) -> Any:
        if child is None:
            return next(remaining)
        kind, keys, children = child
        container = make_container(kind, keys, [build(each) for each in children])
        on_container(container)
        return container

    keywords, children = structure
    values = [build(child) for child in children]
    positional = len(values) - len(keywords)
    return values[:positional], dict(zip(keywords, values[positional:], strict=True))


def make_container(kind: Any, keys: Any, items: list[Any]) -> Any:
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return items if kind is list else tuple.__new__(kind, items)


def leaf_names(parameters: Sequence[str], count: int, structure: Any) -> list[str]:
    """Each leaf as the function would spell it, such as `layers[0].weight`."""
    keywords, children = structure or ((), (None,) * count)
    names = [
        parameters[index] if index < len(parameters) else f"args[{index - len(parameters)}]"
        for index in range(len(children) - len(keywords))
    ]
    return list(_paths([*names, *keywords], children))


def _paths(names: Sequence[str], children: Sequence[Any]) -> Iterator[str]:
    for name, child in zip(names, children, strict=True):
        if child is None:
            yield name
            continue
        kind, keys, inner = child
        if is_named_tuple(kind):
            yield from _paths([f"{name}.{field}" for field in kind._fields], inner)
        else:
            yield from _paths([f"{name}[{key!r}]" for key in keys or range(len(inner))], inner)
