"""`tw.load`. An artifact's warm calls are served natively, as a function's are."""

from __future__ import annotations

import operator
import os
import struct
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tunewright.artifacts import container
from tunewright.artifacts.fields import Malformed, fields, listed, require, typed
from tunewright.artifacts.interface import Mismatch
from tunewright.artifacts.launches import with_defaults
from tunewright.artifacts.targets import is_allowed, merit, unmet
from tunewright.artifacts.variant import Variant
from tunewright.backends.arrays import DeviceArray
from tunewright.runtime.dispatch import Dispatcher, LeafDispatcher, make_room
from tunewright.runtime.execute import MISS, run_program
from tunewright.runtime.program import Program
from tunewright.runtime.signature import unmapped
from tunewright.runtime.untraced import EXPOSED, hide, untraced
from tunewright.support.errors import ArtifactError, CompileError, Error, InternalError

if TYPE_CHECKING:
    from tunewright.runtime.residence.foreign import Borrower

_PLAIN = frozenset({np.ndarray, DeviceArray, float, int, bool, str, type(None)})
_MISREAD = (ArithmeticError, LookupError, TypeError, ValueError, struct.error)


def load(path: str | os.PathLike[str], device: str | None = None) -> Artifact:
    """Open what `export` wrote, as a function. It is native code: load only what you trust.

    A call runs on the device that has its arrays. NumPy arrays go to `device`, or else to the CPU
    if the file has code for it. Raises `ArtifactError` if the file is bad, or cannot run here.
    """
    name = os.fsdecode(path)
    with reading(name):
        return Artifact(container.read_file(name), device)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except ArtifactError as problem:
        raise ArtifactError(f"{name} cannot be loaded: {problem}") from None
    except _MISREAD as problem:
        raise ArtifactError(f"{name} cannot be loaded: {Malformed(problem)}") from problem


def read_variants(contents: container.Contents) -> tuple[str, list[Variant]]:
    name, _, stored = fields(contents.manifest, "the manifest", "name producer variants")
    require(listed(stored, "variants"), "it has no variants")
    return typed(name, str, "the name"), [Variant(each, contents.payloads) for each in stored]


class Artifact(Dispatcher):
    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def __init__(self, data: memoryview, device: str | None) -> None:
        self._data, self._requested = data, device
        self.__name__, self._variants = read_variants(container.unpacked(data))
        self._runnable: dict[str, list[Variant]] = {}
        self._reasons: dict[str, str] = {}
        self._borrowers: dict[Hashable, Borrower] = {}
        if device is not None:
            from tunewright.runtime.devices import check_device

            check_device(device)
        backends = sorted({v.target.backend for v in self._variants}, key=lambda b: (b != "cpu", b))
        usable = next(filter(self._variants_on, [device] if device else backends), None)
        if usable is None:
            raise ArtifactError(self._why_not(device))
        self._device = usable
        self._outlines = {_outline_of(v): (v.interface, LeafDispatcher()) for v in self._variants}

    def __repr__(self) -> str:
        return f"<artifact {self.__name__}>"

    def __str__(self) -> str:
        return "\n".join(f"{self.__name__}({v.interface}) for {v.target}" for v in self._variants)

    def __reduce__(self) -> Any:
        return _rebuilt, (bytes(self._data), self._requested)

    def _variants_on(self, device: str) -> list[Variant]:
        if device not in self._runnable:
            found = []
            for variant in self._variants:
                if variant.target.backend != device.partition(":")[0]:
                    continue
                if reason := unmet(variant.target, device):
                    self._reasons[str(variant.target)] = reason
                else:
                    found.append(variant)
            self._runnable[device] = sorted(found, key=lambda each: -merit(each.target))
        return self._runnable[device]

    def _why_not(self, device: str | None) -> str:
        targets = dict.fromkeys(str(variant.target) for variant in self._variants)
        reasons = (f"{t} ({self._reasons[t]})" if t in self._reasons else t for t in targets)
        return f"none of its code runs on {device or 'this machine'}; it has {', '.join(reasons)}"

    @untraced
    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        if EXPOSED and "torch" in sys.modules:
            hide()
            return self._miss(*args, **kwargs)
        if np.memmap in map(type, args) and not kwargs and self._takes_flat(len(args)):
            return self(*unmapped(args))
        for outline, dispatcher in self._outlines.values():
            with suppress(Mismatch):
                if (result := dispatcher(*unmapped(outline.flatten(args, kwargs)))) is not MISS:
                    return result
        variant, given, leaves, device = self._choose(args, kwargs)
        try:
            program = variant.program(leaves, device)
        except (*_MISREAD, CompileError, InternalError, OSError, SyntaxError) as problem:
            raise ArtifactError(f"{self.__name__}'s code cannot be loaded: {problem}") from problem
        is_flat = not kwargs and variant.interface.is_flat(len(args))
        is_own, defaults = all(map(operator.is_, given, leaves)), leaves[len(args) :]
        if is_flat and is_own and defaults and (shorter := with_defaults(program, defaults)):
            return _run(shorter, args, self)
        _, by_leaves = self._outlines[_outline_of(variant)]
        server = self if is_flat and not defaults else by_leaves
        if is_own:
            return _run(program, leaves, server)
        return self._run_borrowing(program, given, leaves, server)

    def _takes_flat(self, count: int) -> bool:
        return any(outline.is_flat(count) for outline, _ in self._outlines.values())

    def _choose(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Variant, list[Any], list[Any], str]:
        """The best variant, the call's leaves as given and as our own, and the device."""
        fitting = []
        refusals: dict[str, None] = {}
        for variant in self._variants:
            try:
                given = list(unmapped(variant.interface.flatten(args, kwargs)))
                leaves = _adopted(given)
                device = self._device_for(variant, leaves)
                if not self._variants_on(device):
                    raise ArtifactError(f"{self.__name__} cannot run: {self._why_not(device)}")
                if variant not in self._variants_on(device):
                    continue
                if not is_allowed(variant.target):
                    raise Mismatch(f"the setting cpu_target rules out {variant.target}")
                variant.check(leaves)
                rank = -merit(variant.target), variant.interface.distance(leaves)
                fitting.append((rank, (variant, given, leaves, device)))
            except Mismatch as mismatch:
                refusals[f"{self.__name__}({variant.interface}): {mismatch}"] = None
        if not fitting:
            lines = "\n  ".join(refusals)
            raise ArtifactError(f"{self.__name__} was not exported for this call:\n  {lines}")
        return min(fitting, key=operator.itemgetter(0))[1]

    def _device_for(self, variant: Variant, leaves: Sequence[Any]) -> str:
        if DeviceArray not in map(type, leaves):
            return self._device
        from tunewright.runtime.residence.placement import device_for

        named = zip((leaf.name for leaf in variant.interface.leaves), leaves, strict=True)
        return device_for(self.__name__, self._requested, named) or self._device

    def _run_borrowing(
        self, program: Program, given: list[Any], leaves: list[Any], dispatcher: Dispatcher
    ) -> Any:
        """For tensors, and other libraries' arrays on a GPU."""
        from tunewright.runtime.residence.foreign import Borrower, kinds_of

        make_room(self._borrowers)
        key = id(dispatcher), kinds_of(given, leaves)
        borrower = self._borrowers.setdefault(key, Borrower(given, leaves))
        borrower.serve_from(dispatcher)
        borrower.expect(program)
        borrower.tell_of_writes(given)
        result = borrower.run(partial(_run, program, leaves), borrower.inner)
        return borrower.in_kind(result, given, leaves)


def _outline_of(variant: Variant) -> str:
    """Variants that agree in this take a call apart alike."""
    return repr(variant.interface._replace(leaves=()))


def _run(program: Program, leaves: Sequence[Any], dispatcher: Dispatcher) -> Any:
    # Another thread may have changed the settings meanwhile.
    result = run_program(replace(program, watches=()), leaves)
    if result is MISS:
        raise Error("another thread changed the arguments during this call")
    dispatcher._install(program)
    return result


def _adopted(leaves: list[Any]) -> list[Any]:
    if _PLAIN.issuperset(map(type, leaves)):
        return leaves
    from tunewright.runtime.residence.placement import adopted

    own = {id(leaf): adopted(leaf) for leaf in leaves}
    return [own[id(leaf)] for leaf in leaves]


def _rebuilt(data: bytes, device: str | None) -> Artifact:
    copy = container.aligned(len(data))
    copy[:] = data
    with reading("a pickled artifact"):
        return Artifact(copy.toreadonly(), device)
