"""Calls Triton's compiler with exact types.

`JITFunction.run` would guess types from values: it narrows floats to 32 bits, sizes integers by
their magnitude and turns a 1 into a constant. It is also most of the cost of a launch.
"""

from __future__ import annotations

import atexit
import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from tunewright.backends.triton.host.driver import require
from tunewright.backends.triton.launch_record import Function, Parameter
from tunewright.backends.triton.scalars import compile_options
from tunewright.support.errors import CompileError, DeviceError
from tunewright.support.privacy import exposed_place

Result = TypeVar("Result")

ALIGNMENT = 16
DIVISIBLE, NEAR = 1, 2
Facts = tuple[int, ...]
"""What code is specialised for, by parameter.

DIVISIBLE: a multiple of its `divisor`, or for a constexpr that it is true. NEAR: a pointer whose
elements all lie in the next 2 GiB, which lets AMD's GPUs use buffer loads.
"""
ALIGNED_KINDS = ("pointer", "scratch", "mailbox", "stride", "index", "scratch_size")


def divisor(function: Function, parameter: Parameter) -> int:
    """The widest load takes ALIGNMENT bytes, so counts of elements need only reach that far."""
    if parameter.type.startswith("*"):
        return ALIGNMENT
    arrays = (each for each in function.parameters if each.kind in ("pointer", "scratch"))
    return ALIGNMENT // min((each.item_bytes for each in arrays), default=1)


def usual_facts(function: Function, target: str, aligned: bool = True) -> Facts:
    """Those of a launch on moderate arrays, whose sizes are all round or all odd."""
    facts = []
    for parameter in function.parameters:
        may_divide = parameter.kind in (*ALIGNED_KINDS, "divides")
        fresh = parameter.kind in ("scratch", "mailbox")
        near = parameter.kind == "pointer" and is_amd(target)
        facts.append(DIVISIBLE * (fresh or (aligned and may_divide)) | NEAR * near)
    return tuple(facts)


def is_amd(target: str) -> bool:
    return target.startswith("gfx")


def compile_function(module: ModuleType, function: Function, facts: Facts, target: str) -> Any:
    """Triton's compiled kernel. It needs no device."""
    compiler = require("triton.compiler")
    signature, constants, attributes = {}, {}, {}
    for position, (parameter, fact) in enumerate(zip(function.parameters, facts, strict=True)):
        signature[parameter.name] = parameter.type
        if parameter.kind == "divides":
            constants[position,] = bool(fact)
        elif fact:
            multiple = ["tt.divisibility", divisor(function, parameter)]
            known = {DIVISIBLE: multiple, NEAR: ["tt.pointer_range", 32]}
            attributes[position,] = [each for flag, each in known.items() if fact & flag]
    source = compiler.ASTSource(getattr(module, function.name), signature, constants, attributes)
    gpu = _gpu_target(target)
    options = {
        **compile_options(gpu.backend),
        "num_warps": function.warps,
        "num_stages": function.stages,
    }
    try:
        return with_cache(lambda: compiler.compile(source, target=gpu, options=options))
    except Exception as problem:
        what = f"Triton cannot compile {function.name} for {target}"
        raise CompileError(f"{what}: {_root_cause(problem)}") from problem


def _root_cause(problem: BaseException) -> str:
    """Triton wraps an error once for each call that it passes through."""
    where = str(problem)
    while problem.__cause__ is not None:
        problem = problem.__cause__
    what = f"{type(problem).__name__}: {getattr(problem, 'error_message', None) or problem}"
    return what if where in what else f"{what}\n{where}"


def _gpu_target(target: str) -> Any:
    make = require("triton.backends.compiler").GPUTarget
    if match := re.fullmatch(r"sm_(\d+)", target):
        return make("cuda", int(match[1]), 32)
    if re.fullmatch(r"gfx[0-9a-f]+", target):
        return make("hip", target, 64 if target.startswith("gfx9") else 32)
    raise DeviceError(f"there is no GPU target {target!r}; targets look like sm_90 or gfx942")


def with_cache(work: Callable[[], Result]) -> Result:
    """Triton cannot work without a sound cache folder, so it gets another if its own fails."""
    knobs = require("triton").knobs.cache
    try:
        if knobs.dir not in _temporary_caches and (place := exposed_place(Path(knobs.dir))):
            raise PermissionError(f"other users can write to {place}")
        return work()
    except (OSError, json.JSONDecodeError) as problem:
        if knobs.dir in _temporary_caches:
            raise
        warning = f"Triton's cache in {knobs.dir} is unusable ({problem}); using a temporary one"
    knobs.dir = folder = tempfile.mkdtemp(prefix="tunewright-triton-")
    _temporary_caches.add(folder)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return work()


_temporary_caches: set[str] = set()
