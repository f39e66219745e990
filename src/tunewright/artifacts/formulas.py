"""Formulas as JSON. A step names one of a fixed set of pure functions."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunewright.artifacts.fields import fields, listed, natural, one_of, typed
from tunewright.artifacts.values import TYPES, ValueWriter, read_value
from tunewright.backends.arrays import DeviceArray, as_scalar, download
from tunewright.runtime import host_ops
from tunewright.runtime.formula import Expected, Formula, Given, Made, Step
from tunewright.support.errors import ArtifactError

_OPERATORS = (
    "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le gt ge eq ne neg pos abs "
    "invert index getitem"
)
_HOST_OPS = (
    "all_below all_distinct all_fit are_exact can_write conjugate converted_number copy_beside "
    "fits make_dict make_list make_named make_tuple position range_length rounded slice_length "
    "slice_start step_underflows view"
)


def within(number: Any, least: int, most: int) -> bool:
    return least <= int(number) <= most


def c_order(array: Any) -> Any:
    if type(array) is not DeviceArray:
        return np.asarray(array, order="C")
    from tunewright.runtime.residence.staging import upload_dense

    dense = np.empty(array.shape, array.dtype)
    if dense.strides == array.strides:
        return array
    dense[...] = download(array)
    return upload_dense(array.memory, dense)


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    ufuncs = [name for name, each in vars(np).items() if isinstance(each, np.ufunc)]
    families = {
        "numpy.": (np, [*ufuncs, "around", "clip", "imag", "real", "round"]),
        "math.": (math, [name for name, each in vars(math).items() if type(each) is type(len)]),
        "operator.": (operator, _OPERATORS.split()),
        "host.": (host_ops, _HOST_OPS.split()),
        "": (builtins, ["divmod", "round"]),
    }
    named = {
        prefix + name: getattr(module, name)
        for prefix, (module, names) in families.items()
        for name in names
    }
    own = as_scalar, c_order, within
    return named | TYPES | {f"host.{each.__name__}": each for each in own}


@cache
def _names() -> dict[int, str]:
    return {id(function): name for name, function in _functions().items()}


def name_of(function: Callable[..., Any]) -> str:
    if id(function) not in _names():
        name = getattr(function, "__name__", type(function).__name__).lstrip("_")
        raise ArtifactError(
            f"each call works out `{name}` from its arguments in Python, which cannot be stored; "
            "fix the numbers involved inside the function"
        )
    return _names()[id(function)]


def formula_fields(formula: Formula | None, values: ValueWriter) -> dict[str, Any] | None:
    def operand(each: Any) -> Any:
        if type(each) in (Given, Made):
            return ["given" if type(each) is Given else "made", each.position]
        return values.value(each)

    def step(each: Step) -> list[Any]:
        expected = each.expected and [values.value(each.expected.example), each.expected.pinned]
        return [name_of(each.function), [*map(operand, each.operands)], expected]

    if formula is None:
        return None
    return {"steps": [*map(step, formula.steps)], "outcome": [*map(operand, formula.outcome)]}


def read_formula(stored: Any, given: int, arrays: Sequence[NDArray[Any]]) -> Formula | None:
    steps: list[Step] = []

    def operand(each: Any) -> Any:
        match each:
            case ["given", position]:
                return Given(natural(position, "an operand", given))
            case ["made", position]:
                return Made(natural(position, "an operand", len(steps)))
        return read_value(each, arrays)

    if stored is None:
        return None
    stored_steps, outcome = fields(stored, "a formula", "steps outcome")
    for step in listed(stored_steps, "a formula's steps"):
        name, operands, expected = listed(step, "a step", 3)
        if expected is not None:
            example, pinned = listed(expected, "what a step expects", 2)
            expected = Expected(read_value(example, arrays), typed(pinned, bool, "pinned"))
        function = _functions()[one_of(name, _functions(), "a step's function")]
        steps.append(Step(function, tuple(map(operand, listed(operands, "operands"))), expected))
    return Formula(steps, [*map(operand, listed(outcome, "a formula's outcome"))])
