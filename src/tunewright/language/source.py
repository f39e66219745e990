"""A kernel's Python function: its parameters, and the variants translated from it so far."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tunewright.backends.protocol import Backend
from tunewright.backends.records import ExecutionMode, LaunchCandidate
from tunewright.language import frontend
from tunewright.language.arguments import as_operand
from tunewright.language.candidates import KernelChoices
from tunewright.language.frontend.records import Constant
from tunewright.language.signature import Signature, signature_of
from tunewright.language.variant import Variant
from tunewright.runtime.dispatch import make_room
from tunewright.runtime.signature import ARRAY_TYPES
from tunewright.support.errors import CompileError
from tunewright.support.location import Location

_MOST_VARIANTS = 64
"""For one key. They differ in constants, in globals, or in the classes of their scalars."""


class KernelSource:
    def __init__(
        self,
        function: Callable[..., Any],
        device: str | None,
        mode: ExecutionMode,
        pinned: LaunchCandidate | None,
    ) -> None:
        self.function, self.name = function, function.__name__
        self.device, self._mode, self._pinned = device, mode, pinned
        self.location = Location(function.__code__.co_filename, function.__code__.co_firstlineno)
        self.constants = frozenset(frontend.constant_parameters(function))
        self._parameters = inspect.signature(function, follow_wrapped=False)
        kinds = {parameter.kind for parameter in self._parameters.parameters.values()}
        if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
            raise self._error("a kernel takes no *args or **kwargs; name each parameter")
        self.names = tuple(self._parameters.parameters)
        self._all_positional = inspect.Parameter.KEYWORD_ONLY not in kinds
        self._labels = {name: f"the argument {name} of {self.name}" for name in self.names}
        self._variants: dict[Hashable, list[Variant]] = {}
        self._choices: dict[Any, KernelChoices] = {}

    def _error(self, problem: str) -> CompileError:
        return CompileError(
            f"{self.name}({', '.join(self._parameters.parameters)}), at {self.location}: {problem}"
        )

    def lines(self) -> tuple[Location, ...]:
        file, first = self.location
        last = max(line or first for _, _, line in self.function.__code__.co_lines())
        return tuple(Location(file, line) for line in range(first, last + 1))

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """A value for each parameter, in order."""
        if self._all_positional and not kwargs and len(args) == len(self.names):
            return dict(zip(self.names, args, strict=True))
        try:
            bound = self._parameters.bind(*args, **kwargs)
        except TypeError as problem:
            raise self._error(f"the call does not fit: {problem}") from None
        bound.apply_defaults()
        return bound.arguments

    def as_arguments(self, values: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The reverse of `by_name`."""
        bound = self._parameters.bind_partial()
        bound.arguments.update(values)
        return bound.args, bound.kwargs

    def operand(self, name: str, value: Any) -> Any:
        if name not in self.constants:
            return as_operand(value, self._labels[name])
        try:
            hash(value)
        except TypeError:
            raise self._error(
                f"{name} is compiled in, so it cannot be a {type(value).__name__}, which may "
                "change; pass a number, a string, a tuple or a function"
            ) from None
        return value

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """For each parameter an array, a number or a constant's value."""
        return {n: self.operand(n, value) for n, value in self.by_name(args, kwargs).items()}

    def takes_as_they_are(self, args: Sequence[Any], leaves: Sequence[Any]) -> bool:
        """Whether binding left the arguments alone, so that a program can take them directly."""
        only_defaults = not any(type(leaf) in ARRAY_TYPES for leaf in leaves[len(args) :])
        return only_defaults and all(map(operator.is_, args, leaves))

    def signature(self, values: Mapping[str, Any]) -> Signature:
        return signature_of(
            {n: Constant(v) if n in self.constants or v is None else v for n, v in values.items()}
        )

    def variant(self, signature: Signature) -> Variant:
        key = signature.key()
        known = self._variants.get(key, [])
        found = next((variant for variant in known if variant.serves(signature)), None)
        if found is None:
            found = Variant(self.function, signature, self._mode == "validate")
            make_room(self._variants)
            self._variants[key] = [found, *known][:_MOST_VARIANTS]
        return found

    def choices(self, variant: Variant, backend: Backend) -> KernelChoices:
        found = self._choices.get((variant, backend))
        if found is None:
            found = KernelChoices(variant, backend, self._mode, self._pinned)
            make_room(self._choices)
            self._choices[variant, backend] = found
        return found
