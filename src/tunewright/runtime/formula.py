"""The Python that runs before and after a call's launches, as data, so that it can be stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple


class Given(NamedTuple):
    """One of the values that the formula is called with."""

    position: int


class Made(NamedTuple):
    """What an earlier step gave."""

    position: int


class Expected(NamedTuple):
    """A step must give a value of this example's type, and if it is pinned that very value."""

    example: Any
    pinned: bool

    def accepts(self, value: Any) -> bool:
        example, pinned = self
        if type(value) is not type(example):
            return False
        # The text tells the zeros apart, and makes NaN equal to itself.
        return not pinned or value is example or repr(value) == repr(example)


class Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]
    """Anything but a `Given` or a `Made` stands for itself."""
    expected: Expected | None = None


class Formula:
    """Steps in order, and the operands that are its outcome."""

    def __init__(self, steps: Sequence[Step], outcome: Sequence[Any]) -> None:
        self.steps, self.outcome = tuple(steps), tuple(outcome)
        # One list holds a call's values: the constants, then what is made, then what is given.
        operands = [*(each for step in steps for each in step.operands), *outcome]
        constants = {id(each): each for each in operands if type(each) not in (Given, Made)}
        places = {key: n for n, key in enumerate(constants)}
        self._start = [*constants.values(), *[None] * len(steps)]

        def place(operand: Any) -> int:
            if type(operand) is Given:
                return len(self._start) + operand.position
            if type(operand) is Made:
                return len(constants) + operand.position
            return places[id(operand)]

        self._code = [
            (n, step.function, _getter([*map(place, step.operands)]), step.expected)
            for n, step in enumerate(steps, len(constants))
        ]
        self._outcome = _getter([*map(place, outcome)])

    def finish(self, *given: Any) -> Any:
        """The one value of its outcome."""
        values = [*self._start, *given]
        for target, function, operands, _ in self._code:
            values[target] = function(*operands(values))
        return self._outcome(values)[0]

    def derive(self, *given: Any) -> tuple[Any, ...] | None:
        """Its outcome, or None if a step raises or gives what is not expected."""
        values = [*self._start, *given]
        return tuple(self._outcome(values)) if self._run(values) is None else None

    def objection(self, *given: Any) -> tuple[Step, Sequence[Any], Any] | None:
        """The step at which `derive` gives up, its operands, and what it gave or raised."""
        return self._run([*self._start, *given])

    def _run(self, values: list[Any]) -> tuple[Step, Sequence[Any], Any] | None:
        for target, function, operands, expected in self._code:
            try:
                value = values[target] = function(*operands(values))
                if expected is None or expected.accepts(value):
                    continue
            except Exception as problem:
                # The plain function will raise this again, at the user's line.
                value = problem.with_traceback(None)
            return self.steps[target - self._code[0][0]], operands(values), value
        return None


def formula_of(method: Any) -> Formula | None:
    """The formula behind a program's `derive` or `finish`."""
    owner = getattr(method, "__self__", None)
    return owner if isinstance(owner, Formula) else None


def _getter(places: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
