"""Finds the scalar arguments that only pass through to the device, such as a step size or a seed.

Nothing about a launch depends on their values, so a new value needs no new preparation.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tunewright.backends.gpu.script import Script, Step
from tunewright.backends.triton.launch_record import Function

_PLAIN_TYPES = ("i32", "i64", "u32", "u64", "fp32", "fp64")


def free_scalars(
    script: Script, phases: Sequence[Sequence[Function]], arguments: Sequence[Any]
) -> dict[tuple[int, int], int]:
    """From a phase and the position of one of its arguments, to the kernel's argument."""
    origins = {n: n for n, argument in enumerate(arguments) if isinstance(argument, np.number)}
    floats = {n for n in origins if isinstance(arguments[n], np.float32 | np.float64)}
    passed, used = {}, set()
    for step in _flattened(script.steps):
        match step:
            # The launcher rounds a double to a float just as this cast does.
            case ["compute", slot, "float32" | "float64", "cast", [source]] if source in floats:
                origins[slot] = source
            case ["compute" | "allocate" | "fail", *_, operands]:
                used.update(operands)
            case ["dispatch", phase, slots, spans, _]:
                used.update(bound for span in spans for bound in span[:2])
                for position, slot in enumerate(slots):
                    if all(_only_passes(function, position) for function in phases[phase]):
                        passed[phase, position] = slot
                    else:
                        used.add(slot)
            case ["repeat", _, condition, spans, carries, _]:
                used.add(condition)
                used.update(bound for span in spans for bound in span[:2])
                used.update(slot for carry in carries for slot in carry)
            case ["constant" | "extent", *_]:
                pass
            case _:
                return {}
    bound = {origins[slot] for slot in used if slot in origins}
    return {
        place: origins[slot]
        for place, slot in passed.items()
        if slot in origins and origins[slot] not in bound
    }


def _flattened(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if step[0] == "repeat":
            yield from _flattened(step[-1])


def _only_passes(function: Function, position: int) -> bool:
    if any(at == position for at, _ in function.limits):
        return False
    for parameter in function.parameters:
        if position in parameter.factors:
            return False
        reads = parameter.argument == position and parameter.kind in ("index", "divides", "scalar")
        if reads and (parameter.kind != "scalar" or parameter.type not in _PLAIN_TYPES):
            return False
    return True
