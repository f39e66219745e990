"""Makes the program that launches one candidate of a kernel on arguments like the given ones."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from tunewright.backends.records import LaunchCandidate
from tunewright.ir.dtypes import INT64
from tunewright.language.candidates import KernelChoices
from tunewright.language.frontend.records import Constant, ScalarType
from tunewright.runtime.execute import convert, is_writable
from tunewright.runtime.program import Allocation, Number, Program, View
from tunewright.runtime.signature import ARRAY_TYPES, Guard, NumberGuard, ValueGuard, guard_for


def program_for(
    choices: KernelChoices,
    candidate: LaunchCandidate,
    given: Mapping[str, Any],
    kept: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> Program:
    """It takes values like those given, in order, and has the kept arrays and defaults itself.

    It checks their types and layouts, and nothing else.
    """
    variant, values = choices.variant, {**given, **kept}
    slots = {name: slot for slot, name in enumerate(values)}
    shadows = {name: shadow_for(values[of].shape) for name, of in variant.shadows.items()}
    operands: dict[str, Any] = {
        name: View(slot, shadow.dtype, 0, shadow.shape, shadow.strides)
        for slot, (name, shadow) in enumerate(shadows.items(), len(values))
    }
    for name, value in (defaults or {}).items():
        if isinstance(scalar := variant.signature.arguments[name], ScalarType):
            operands[name] = convert(value, scalar.dtype)
    for name, value in values.items():
        declared = variant.signature.arguments.get(name)
        if type(value) in ARRAY_TYPES:
            original = variant.original(name)
            # Of two names for one view, only one need be writable.
            if original not in operands or is_writable(value):
                operands[original] = View(slots[name], value.dtype, 0, value.shape, value.strides)
        elif isinstance(declared, ScalarType):
            operands[name] = Number(slots[name], declared.dtype)
    launch = choices.launch(candidate, tuple(operands[name] for name in choices.operands))
    return Program(
        guards=tuple(_guard(variant.signature.arguments.get(n), v) for n, v in given.items()),
        watches=(),
        captured=tuple(kept.values()),
        derive=None,
        derived_count=0,
        allocations=tuple(shadows.values()),
        launches=(launch,),
        results=(),
        finish=None,
        memory=launch.memory,
    )


def shadow_for(shape: tuple[int, ...]) -> Allocation:
    strides = (INT64.itemsize * math.prod(shape[n + 1 :]) for n in range(len(shape)))
    return Allocation(INT64, shape, tuple(strides))


def _guard(declared: object, value: Any) -> Guard:
    if isinstance(declared, Constant):
        return ValueGuard(declared.value)
    return guard_for(value) if type(value) in ARRAY_TYPES else NumberGuard(type(value))
