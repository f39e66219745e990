"""A kernel translated for one class of arguments, once for each setting of its choices."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tunewright.ir.nodes import Array, Definition, Store, Value, walk
from tunewright.ir.passes import canonicalise
from tunewright.ir.passes.races import report_races
from tunewright.ir.passes.scalars_from_memory import scalars_from_memory
from tunewright.language import frontend
from tunewright.language.frontend.records import ArrayType, Constant, ScalarType, Translation
from tunewright.language.signature import Signature, class_of_count, has_large_offsets
from tunewright.runtime.signature import same_value

_MOST_SETTINGS = 64
"""Those that depart least from the defaults come first."""


class Version(NamedTuple):
    """The kernel with a value for each `tw.choice`."""

    picks: tuple[object, ...]
    definition: Definition
    operands: tuple[str, ...]
    """For each parameter of the definition, the name of the variant's operand that it takes."""


class Variant:
    """Its operands are the function's arguments, the captured arrays, and the shadows."""

    def __init__(self, function: Callable[..., Any], signature: Signature, validate: bool) -> None:
        self.signature = signature
        self.captured: dict[str, NDArray[Any]] = {}
        self.shadows: dict[str, str] = {}
        """Under `validate`, scratch arrays, each with the name of the array whose shape it has."""
        self.written: set[str] = set()
        self.read: set[str] = set()
        translated = list(_translations(function, signature))
        self.versions = [self._version(picks, each, validate) for picks, each in translated]
        self.name = self.versions[0].definition.name
        self.watches = tuple(watch for _, each in translated for watch in each.watches)
        self.is_large = signature.is_large or any(map(has_large_offsets, self.captured.values()))
        self.counts = {
            name: class_of_count(argument.sample)
            for name, argument in signature.arguments.items()
            if isinstance(argument, ScalarType) and name not in signature.in_memory
            if any(name in each.sizing_scalars for _, each in translated)
        }
        """The class of each scalar that sizes a parallel loop."""

    def serves(self, signature: Signature) -> bool:
        """Whether it holds for a signature that has the same key as its own."""
        for name, own in self.signature.arguments.items():
            given: Any = signature.arguments[name]
            if isinstance(own, Constant) and not same_value(given.value, own.value):
                return False
            if name in self.counts and class_of_count(given.sample) != self.counts[name]:
                return False
        return all(watch.holds() for watch in self.watches)

    def original(self, name: str) -> str:
        """The first name of an array that is passed under several."""
        argument = self.signature.arguments.get(name)
        return (isinstance(argument, ArrayType) and argument.same_as) or name

    def _version(
        self, picks: tuple[object, ...], translation: Translation, validate: bool
    ) -> Version:
        definition = translation.definition
        own = len(definition.parameters) - len(translation.captured)
        operands = [_name_of(parameter) for parameter in definition.parameters[:own]]
        for parameter, array in zip(definition.parameters[own:], translation.captured, strict=True):
            operands.append(self._captured_name(_name_of(parameter), array))
        names = dict(zip(definition.parameters, operands, strict=True))
        for statement in walk(definition.body):
            if isinstance(statement, Store):
                self.written.add(names[statement.array])
                self.read.update([names[statement.array]] if statement.atomic else [])
            elif isinstance(statement, Value) and statement.op == "load":
                self.read.add(names[statement.attribute])
        if validate:
            definition, shadowed = report_races(definition)
            shadows = {f"shadow {n} of {names[a]}": names[a] for n, a in enumerate(shadowed)}
            self.shadows |= shadows
            operands += shadows
        if self.signature.in_memory:
            definition = scalars_from_memory(definition, self.signature.in_memory)
        return Version(picks, canonicalise(definition), tuple(operands))

    def _captured_name(self, name: str, array: NDArray[Any]) -> str:
        """Helpers in different modules may each have an array of this name."""
        while (
            name in self.signature.arguments or self.captured.setdefault(name, array) is not array
        ):
            name += "'"
        return name


def _name_of(parameter: Array | Value) -> str:
    return parameter.name if isinstance(parameter, Array) else str(parameter.attribute)


def _translations(
    function: Callable[..., Any], signature: Signature
) -> Iterator[tuple[tuple[object, ...], Translation]]:
    """Which choices are met may depend on those before them, so they are found as they come."""
    waiting: deque[tuple[int, ...]] = deque([()])
    for _ in range(_MOST_SETTINGS):
        if not waiting:
            return
        given = waiting.popleft()
        translation = frontend.translate(function, signature.arguments, given)
        met = translation.choices
        taken = (*given, *[0] * (len(met) - len(given)))
        yield tuple(options[n] for options, n in zip(met, taken, strict=True)), translation
        for position in range(len(given), len(met)):
            waiting.extend((*taken[:position], n) for n in range(1, len(met[position])))
