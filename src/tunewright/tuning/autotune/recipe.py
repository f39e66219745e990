"""What the user gave to `tw.autotune`, checked, and the callables that it yields on a device."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from tunewright.support.errors import ConfigError, TuneError
from tunewright.support.forks import after_fork
from tunewright.tuning.autotune.keys import LEVELS
from tunewright.tuning.candidate import Candidate
from tunewright.tuning.options import Measuring
from tunewright.tuning.space import expand

Function = Callable[..., Any]


class Lineup(NamedTuple):
    """`owners` gives, for each candidate, the name of the function that it is a point of."""

    functions: dict[str, Function]
    candidates: list[Candidate]
    owners: dict[str, str]
    reference: Function


class Recipe:
    def __init__(
        self,
        candidates: Any,
        reference: str | Function | None = None,
        name: str | None = None,
        key: str | Function | None = None,
        space: Mapping[str, Any] | None = None,
        inputs: Function | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
        priority: Mapping[str, Any] | None = None,
        measuring: Measuring | None = None,
    ) -> None:
        _require(isinstance(name, str | None), "name must be text", name)
        _require(inputs is None or callable(inputs), "inputs must be a function", inputs)
        _require(
            isinstance(reference, str | None) or callable(reference),
            "reference must be a candidate's name or a callable",
            reference,
        )
        _require(
            key is None or callable(key) or (isinstance(key, str) and key in LEVELS),
            f"key must be a function or one of {', '.join(map(repr, LEVELS))}",
            key,
        )
        for option, table in (("groups", groups), ("priority", priority)):
            _require(isinstance(table, Mapping | None), f"{option} must be a dict", table)
        self.key_function = key if callable(key) else None
        self.level = key if isinstance(key, str) else "coarse"
        self.inputs, self.measuring = inputs, measuring or Measuring()
        self._reference, self._space = reference, space
        self._groups, self._priority = dict(groups or {}), dict(priority or {})
        self._lineups: dict[str, Lineup | Exception] = {}
        self._lock = threading.RLock()
        _recipes.add(self)

        takes = _parameter_names(candidates) if callable(candidates) else None
        self._initialiser = candidates if takes in ([], ["device"]) else None
        self._per_device = takes == ["device"]
        # What a pipeline that calls this operation must count as its own code.
        self.ingredients = candidates, reference, space, self._groups, self._priority
        if self._initialiser:
            self.name = name or ".".join(_origin(candidates))
        else:
            lineup = self._lineups[""] = self._line_up(candidates)
            # The first name alone, so that adding a candidate keeps the records.
            first, function = next(iter(lineup.functions.items()))
            self.name = name or ".".join(dict.fromkeys([*_origin(function), first]))

    def __getstate__(self) -> dict[str, Any]:
        """A copy runs its initialiser anew, on its own machine."""
        lineups = {} if self._initialiser else self._lineups
        return {**vars(self), "_lock": None, "_lineups": lineups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        _recipes.add(self)

    def lineup(self, device: str) -> Lineup:
        """An initialiser runs once, even if it fails. Other threads wait for it."""
        slot = device if self._per_device else ""
        with self._lock:
            if slot not in self._lineups and self._initialiser:
                try:
                    given = self._initialiser(*[device] * self._per_device)
                    self._lineups[slot] = self._line_up(given)
                except Exception as problem:
                    self._lineups[slot] = problem
            lineup = self._lineups[slot]
        if isinstance(lineup, Exception):
            raise TuneError(f"{self.name}: its initialiser failed with {lineup!r}") from lineup
        return lineup

    def priorities(self, lineup: Lineup, key: Hashable) -> dict[str, float]:
        """Of each function: its own, else the highest of its groups', else zero."""
        given = {}
        for name, rule in self._priority.items():
            given[name] = rule(key) if callable(rule) else rule
            _require(
                isinstance(given[name], Real), f"priority of {name!r} must be a number", given[name]
            )

        def inherited(name: str) -> float:
            own = (group for group, members in self._groups.items() if name in members)
            return float(max((given[group] for group in own if group in given), default=0))

        return {name: given.get(name, inherited(name)) for name in lineup.functions}

    def _line_up(self, given: Any) -> Lineup:
        functions = _named(given)
        self._check_names(functions)
        candidates = expand(functions, self._space)
        longest_first = sorted(functions, key=len, reverse=True)
        owners = {
            each.name: next(n for n in longest_first if f"{each.name}(".startswith(f"{n}("))
            for each in candidates
        }
        reference = self._reference
        if not callable(reference):
            wanted = [c for c in candidates if reference in (None, c.name, owners[c.name])]
            if not wanted:
                raise ConfigError(f"autotune: reference {reference!r} is not in {list(functions)}")
            reference = wanted[0].prepare()
        return Lineup(functions, candidates, owners, reference)

    def _check_names(self, functions: dict[str, Function]) -> None:
        for group, members in self._groups.items():
            rule = f"group {group!r} must be a list of candidates' names"
            _require(isinstance(members, list | tuple | set | frozenset), rule, members)
            _require(group not in functions, "a group must have a name of its own", group)
        if self._per_device:  # A name may belong to another device's candidates.
            return
        for group, members in self._groups.items():
            for member in members:
                _require(
                    member in functions, f"group {group!r} must list {list(functions)}", member
                )
        known = [*functions, *self._groups]
        for name in self._priority:
            _require(name in known, f"priority must name one of {known}", name)


def _named(given: Any) -> dict[str, Function]:
    if callable(given):
        given = [given]
    if isinstance(given, list | tuple):
        for each in given:
            _require(callable(each), "each candidate must be callable", each)
        names = [_name_of(each) for each in given]
        _require(len(set(names)) == len(names), "give a dict, as names must be distinct", names)
        given = dict(zip(names, given, strict=True))
    _require(isinstance(given, Mapping), "candidates must be a dict of names to callables", given)
    _require(bool(given), "there must be at least one candidate", given)
    for name, function in given.items():
        _require(isinstance(name, str), "a candidate's name must be text", name)
        _require(callable(function), f"candidate {name!r} must be callable", function)
    return dict(given)


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def _origin(function: Any) -> list[str]:
    function = getattr(function, "func", function)
    return [str(getattr(function, "__module__", None) or "builtins"), _name_of(function)]


def _parameter_names(function: Function) -> list[str] | None:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return None


def _require(holds: bool, rule: str, value: object) -> None:
    if not holds:
        raise ConfigError(f"autotune: {rule}; got {value!r}")


def _renew_locks() -> None:
    for recipe in _recipes:
        recipe._lock = threading.RLock()


_recipes: weakref.WeakSet[Recipe] = weakref.WeakSet()
after_fork(_renew_locks)
