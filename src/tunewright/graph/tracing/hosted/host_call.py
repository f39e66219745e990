"""A call that NumPy makes as a step of the plan, and the way to learn its results' shapes."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tunewright.graph.nodes import Shape
from tunewright.ir.dtypes import DType

_SMALL = 8
"""Extents up to this may mean something to a function, as 3 does to `cross`."""
_CHEAP_ELEMENTS = 4096


class Operand(NamedTuple):
    """Stands for an argument that is known only at run time."""

    position: int
    kind: type
    """What the function is given: an ndarray, a NumPy scalar or a Python number."""

    def given(self, array: Any) -> Any:
        return array if self.kind is np.ndarray else self.kind(array[()])


@dataclass(frozen=True)
class HostCall:
    """A `host` node's attribute."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...] = field(compare=False)
    kwargs: tuple[tuple[str, Any], ...] = field(compare=False)
    spelling: str
    """The arguments as text, which tells 1 from 1.0 and True."""
    takes_out: bool = False
    results: tuple[tuple[Shape, DType], ...] = ()

    def __str__(self) -> str:
        return self.name

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        return tuple(map(np.asarray, _parts(self.run(operands))))

    def run(self, operands: Sequence[Any], **more: Any) -> Any:
        def filled(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(filled, value))
            return value.given(operands[value.position]) if type(value) is Operand else value

        options = {key: filled(value) for key, value in self.kwargs}
        return self.function(*map(filled, self.args), **options, **more)

    def fill(self, operands: Sequence[Any], results: Sequence[Any]) -> bool:
        """Writes the results in place, if the function can."""
        if self.function is np.sort:
            [target], options = results, dict(self.kwargs)
            if target.shape != operands[0].shape or options.get("axis", -1) is None:
                return False
            np.copyto(target, operands[0])
            target.sort(**{key: value for key, value in self.kwargs if key != "a"})
            return True
        if self.takes_out:
            self.run(operands, out=results[0] if len(results) == 1 else tuple(results))
        return self.takes_out


class Outline(NamedTuple):
    container: type | None
    """The type of the tuple, if it gives one."""
    results: tuple[tuple[Shape, DType], ...]
    scalars: tuple[bool, ...]
    in_c_order: bool
    operands: tuple[int | None, ...]
    """For each result that is an operand itself, as a histogram's edges are, which one."""


@functools.lru_cache(maxsize=512)
def outline_of(call: HostCall, operands: tuple[tuple[Shape, DType], ...]) -> Outline:
    """Runs the call on stand-ins, which are small if that shows where each extent comes from.

    Raises what the function raises.
    """
    long = sorted({extent for shape, _ in operands for extent in shape if extent > _SMALL})
    if any(np.prod(shape) > _CHEAP_ELEMENTS for shape, _ in operands):
        # Both keep the extents' order, so that a min() of two comes out as it will.
        first = {extent: 11 + 2 * rank for rank, extent in enumerate(long)}
        second = {extent: 17 + 3 * rank for rank, extent in enumerate(long)}
        if not _has_long_number(call) and (outline := _inferred(call, operands, first, second)):
            return outline
    return _probe(call, operands, {})


def _has_long_number(call: HostCall) -> bool:
    """A length among the arguments may be compared with the extents, as in a padding."""
    if call.name.endswith("percentile"):
        return False
    pending = [*call.args, *(value for _, value in call.kwargs)]
    while pending:
        value = pending.pop()
        if type(value) in (tuple, list):
            pending.extend(value)
        elif isinstance(value, int | np.integer) and abs(int(value)) > _SMALL:
            return True
    return False


def _inferred(
    call: HostCall,
    operands: tuple[tuple[Shape, DType], ...],
    first: dict[int, int],
    second: dict[int, int],
) -> Outline | None:
    try:
        one, other = _probe(call, operands, first), _probe(call, operands, second)
    except Exception:
        return None
    sources = {(first[extent], second[extent]): extent for extent in first}
    results = []
    for (shape, dtype), (other_shape, _) in zip(one.results, other.results, strict=True):
        pairs = list(zip(shape, other_shape, strict=True))
        if any(pair[0] != pair[1] and pair not in sources for pair in pairs):
            return None
        results.append((tuple(sources.get(pair, pair[0]) for pair in pairs), dtype))
    return one._replace(results=tuple(results))


def _probe(
    call: HostCall, operands: tuple[tuple[Shape, DType], ...], extents: dict[int, int]
) -> Outline:
    stand_ins = []
    for shape, dtype in operands:
        shrunk = tuple(extents.get(extent, extent) for extent in shape)
        is_matrix = len(shape) > 1 and "linalg" in call.name
        values = np.eye(*shrunk[-2:], dtype=dtype) if is_matrix else np.ones((), dtype)
        stand_ins.append(np.broadcast_to(values, shrunk).copy())
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        returned = call.run(stand_ins)
    parts = _parts(returned)
    same = {id(each): position for position, each in enumerate(stand_ins)}
    for part in parts:
        if type(part) is not np.ndarray and not isinstance(part, np.generic):
            raise TypeError(f"{call} gives a {type(part).__name__}")
        if id(part) not in same and any(np.may_share_memory(part, each) for each in stand_ins):
            raise TypeError(f"{call} gives a view of its operand")
    return Outline(
        None if parts[0] is returned else type(returned),
        tuple((part.shape, part.dtype) for part in parts),
        tuple(type(part) is not np.ndarray for part in parts),
        all(part.flags.c_contiguous for part in parts),
        tuple(same.get(id(part)) for part in parts),
    )


def _parts(returned: Any) -> Sequence[Any]:
    return returned if isinstance(returned, tuple | list) else (returned,)
