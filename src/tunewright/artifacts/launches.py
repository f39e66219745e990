"""A plan's launches as JSON. Each that is read must fit its kernel, and stay within its arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tunewright.artifacts.fields import Malformed, fields, integer, listed, natural, require
from tunewright.artifacts.interface import ArrayLeaf, NumberLeaf, ValueLeaf
from tunewright.artifacts.kernels import Parameter, StoredKernel
from tunewright.artifacts.values import ValueWriter, layout_fields, read_layout, read_value, span_of
from tunewright.runtime.execute import convert
from tunewright.runtime.program import Number, Program, View

DERIVED = NumberLeaf("a derived number", float)
"""Stands in the slots of such numbers, whatever their types."""


class Whole(NamedTuple):
    """The array in a slot, with whatever layout a call gives it."""

    slot: int


class StoredLaunch(NamedTuple):
    kernel: int
    arguments: tuple[View | Whole | Number | Any, ...]
    threads: int | None
    """None is as many as there are."""
    estimated_ns: int


def launch_fields(launch: StoredLaunch, values: ValueWriter) -> dict[str, Any]:
    def argument(each: Any) -> Any:
        if type(each) is View:
            return ["view", int(each.slot), int(each.offset), layout_fields(each)]
        if type(each) in (Whole, Number):
            return ["whole" if type(each) is Whole else "number", each.slot]
        return values.value(each)

    return {**launch._asdict(), "arguments": [*map(argument, launch.arguments)]}


def read_launch(
    stored: Any, kernels: Sequence[StoredKernel], slots: Mapping[int, Any]
) -> StoredLaunch:
    """`slots` has a leaf, a captured array or an allocation for each."""
    number, given, threads, ns = fields(stored, "a launch", "kernel arguments threads estimated_ns")
    interface = kernels[natural(number, "a launch's kernel", len(kernels))].interface
    pairs = zip(listed(given, "a launch's arguments", len(interface)), interface, strict=True)
    return StoredLaunch(
        number,
        tuple(_read_argument(each, parameter, slots) for each, parameter in pairs),
        None if threads is None else integer(threads, "a launch's threads", 1),
        natural(ns, "an estimate"),
    )


def _read_argument(stored: Any, parameter: Parameter, slots: Mapping[int, Any]) -> Any:
    misfit = f"an argument does not fit the parameter {parameter.name}"
    match stored:
        case ["number", int(slot)] if isinstance(slots.get(slot), NumberLeaf | ValueLeaf):
            require(parameter.rank is None, misfit)
            return Number(slot, parameter.dtype)
        case ["scalar", *_]:
            scalar = read_value(stored, ())
            require((scalar.dtype, None) == parameter[1:3], misfit)
            return scalar
        case ["whole", int(slot)] if isinstance(slots.get(slot), ArrayLeaf):
            require((slots[slot].dtype, len(slots[slot].shape)) == parameter[1:3], misfit)
            return Whole(slot)
        case ["view", int(slot), offset, layout] if hasattr(base := slots.get(slot), "strides"):
            dtype, shape, strides = read_layout(layout)
            view = View(slot, dtype, integer(offset, "an offset"), shape, strides)
            require((dtype, len(shape)) == parameter[1:3], misfit)
            require(_lies_within(view, base), f"{parameter.name} reaches outside its array")
            require(not (parameter.written and type(base) is np.ndarray), "a constant is written")
            return view
    raise Malformed(misfit)


def with_defaults(program: Program, defaults: Sequence[Any]) -> Program | None:
    """A kernel's program, for calls that leave its last arguments out. None if it is no such."""
    arity, end = len(program.guards) - len(defaults), len(program.guards)
    if program.derive or program.finish or program.allocations:
        return None

    def argument(each: Any) -> Any:
        if type(each) not in (View, Number) or each.slot < arity:
            return each
        if each.slot < end:
            return convert(defaults[each.slot - arity], each.dtype)
        return each._replace(slot=each.slot - len(defaults))

    return replace(
        program,
        guards=program.guards[:arity],
        launches=tuple(
            each._replace(arguments=tuple(map(argument, each.arguments)))
            for each in program.launches
        ),
        ranges={number: span for number, span in program.ranges.items() if number.slot < arity},
    )


def _lies_within(view: View, base: Any) -> bool:
    if None in (*base.shape, *base.strides):
        return False
    (low, high), (start, end) = span_of(view), span_of(base)
    return low == high or (start <= view.offset + low and view.offset + high <= end)
