"""Turns callables and a space of parameters into candidates.

    {"block": [32, 64, 128], "unroll": [1, 2, 4],
     "where": lambda block, unroll: block * unroll <= 256,  # or a list of such constraints
     "cost": lambda block: abs(block - 64)}                 # lower is tried sooner

Every function, be it candidate, constraint or cost model, gets the parameters that it names.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

from tunewright.support.errors import ConfigError
from tunewright.tuning.candidate import Candidate

_MOST_COMBINATIONS = 1_000_000
_MOST_CANDIDATES = 50_000

Function = Callable[..., Any]
Point = dict[str, Any]


def expand(candidates: Mapping[str, Function], space: Mapping[str, Any] | None) -> list[Candidate]:
    """One candidate for each callable and valid point, in the order given, without fingerprints."""
    axes, constraints, cost = _parse({} if space is None else space)
    taken = {name: _names_taken(function, axes) for name, function in candidates.items()}
    for parameter in axes:
        if not any(parameter in names for names in taken.values()):
            raise ConfigError(f"space: no candidate takes a keyword argument {parameter!r}")
    for rule in constraints:
        if not any(rule.needs <= set(names) for names in taken.values()):
            raise ConfigError(
                f"space: no candidate takes all of {sorted(rule.needs)}, as 'where' does"
            )
    found: list[Candidate] = []
    for name, function in candidates.items():
        if not taken[name]:
            found.append(Candidate(name, partial(_itself, function)))
            continue
        own = {parameter: axes[parameter] for parameter in taken[name]}
        estimate = cost if cost and cost.needs <= own.keys() else None
        for labels, point in _valid_points(own, constraints):
            found.append(
                Candidate(
                    f"{name}({', '.join(labels)})",
                    partial(_bound, function, point),
                    parameters=point,
                    estimate=_number(estimate(point), point) if estimate else None,
                )
            )
            if len(found) > _MOST_CANDIDATES:
                raise ConfigError(
                    f"space: there are more than {_MOST_CANDIDATES:,} valid points. "
                    "Give fewer values, such as powers of two, or a stricter 'where'."
                )
    if axes and not any(each.parameters for each in found):
        raise ConfigError("space: no point meets the constraints in 'where'")
    return found


class _Rule(NamedTuple):
    """A constraint or a cost model. It applies to the callables that take all that it needs."""

    role: str
    function: Function
    names: frozenset[str]
    needs: frozenset[str]

    def __call__(self, point: Point) -> Any:
        try:
            return self.function(**{name: point[name] for name in self.names if name in point})
        except Exception as problem:
            raise ConfigError(f"space: {self.role!r} raised {problem!r} at {point}") from problem


def _parse(space: Mapping[str, Any]) -> tuple[dict[str, Point], list[_Rule], _Rule | None]:
    if not isinstance(space, Mapping):
        raise ConfigError(f"space must be a dict of parameter names to values, not {space!r}")
    entries = dict(space)
    cost = entries.pop("cost") if callable(entries.get("cost")) else None
    where = entries.get("where")
    where = list(where) if isinstance(where, list | tuple) else [where]
    if all(map(callable, where)):
        del entries["where"]
    else:  # There is none, or it is a parameter like any other.
        where = []
    axes = {name: _labelled(name, values) for name, values in entries.items()}
    constraints = [_rule("where", function, axes) for function in where]
    return axes, constraints, None if cost is None else _rule("cost", cost, axes)


def _labelled(name: object, values: object) -> Point:
    """A parameter's values, by the text that stands for each in a candidate's name."""
    if not isinstance(name, str) or not name.isidentifier():
        raise ConfigError(f"space: {name!r} cannot be the name of a keyword argument")
    if isinstance(values, str | bytes | Set) or not isinstance(values, Iterable):
        hint = " (only 'where' and 'cost' are functions)" if callable(values) else ""
        raise ConfigError(f"space: {name!r} needs a list of values, not {values!r}{hint}")
    labelled: Point = {}
    for value in islice(values, _MOST_CANDIDATES + 1):
        plain = value.item() if getattr(value, "shape", None) == () else value
        label = getattr(value, "__name__", None) or repr(plain)
        if " at 0x" in label or label in labelled:
            raise ConfigError(
                f"space: choices are stored by name, and {label} in {name!r} has no lasting name "
                "of its own. Give each value once, with a distinct repr or __name__."
            )
        labelled[label] = value
    if not 0 < len(labelled) <= _MOST_CANDIDATES:
        raise ConfigError(f"space: {name!r} must have from 1 to {_MOST_CANDIDATES:,} values")
    return {f"{name}={label}": value for label, value in labelled.items()}


def _rule(role: str, function: Function, axes: Collection[str]) -> _Rule:
    needs = frozenset(
        each.name
        for each in _parameters(function)
        if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    )
    if unknown := sorted(needs.difference(axes)):
        raise ConfigError(f"space: {role!r} takes {unknown[0]!r}, which is not one of {list(axes)}")
    return _Rule(role, function, frozenset(_names_taken(function, axes)), needs)


def _parameters(function: Function) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Many built-in functions do not say.
        return []


def _names_taken(function: Function, axes: Collection[str]) -> list[str]:
    declared = _parameters(function) if axes else []
    if any(each.kind is each.VAR_KEYWORD for each in declared):
        return list(axes)
    named = {p.name for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return [name for name in axes if name in named]


def _valid_points(
    axes: dict[str, Point], constraints: list[_Rule]
) -> Iterator[tuple[tuple[str, ...], Point]]:
    if (size := math.prod(map(len, axes.values()))) > _MOST_COMBINATIONS:
        raise ConfigError(
            f"space: {size:,} combinations are too many to list (the most is "
            f"{_MOST_COMBINATIONS:,}). Give fewer values, such as powers of two."
        )
    rules = [rule for rule in constraints if rule.needs <= axes.keys()]
    values = product(*(axis.values() for axis in axes.values()))
    for labels, chosen in zip(product(*axes.values()), values, strict=True):
        point = dict(zip(axes, chosen, strict=True))
        if not rules or all(rule(point) for rule in rules):
            yield labels, point


def _number(estimate: Any, point: Point) -> float:
    try:
        return float(estimate)
    except (TypeError, ValueError):
        raise ConfigError(f"space: 'cost' gave {estimate!r} at {point}, not a number") from None


def _itself(function: Function) -> Function:
    return function


def _bound(function: Function, point: Point) -> Function:
    return partial(function, **point)
