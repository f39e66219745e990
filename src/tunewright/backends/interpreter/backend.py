"""The interpreter, behind the back-end protocol."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tunewright.backends.interpreter.evaluate import interpret
from tunewright.backends.protocol import LoadedKernel
from tunewright.backends.records import (
    CompiledKernel,
    CompileRequest,
    Geometry,
    LaunchCandidate,
    Options,
    Planning,
)
from tunewright.ir.analysis import element_cost, volume
from tunewright.ir.nodes import Definition, Value, walk
from tunewright.ir.passes.bounds_checks import insert_bounds_checks
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes
from tunewright.ir.pipeline import Pass, run_passes
from tunewright.ir.printer import print_definition

_TILE_ELEMENTS = 1 << 18
"""Large enough to hide Python's overhead, and small enough to keep temporaries modest."""


@dataclass(frozen=True)
class InterpreterBackend:
    name = "interpreter"
    target = "numpy"
    threads = 1
    planning = Planning(scalar_scan_cost=0)

    def memory(self) -> None:
        return None

    def description(self) -> str:
        return "kernel IR run on NumPy, for reference and debugging"

    def identity(self) -> str:
        return f"interpreter on NumPy {np.__version__}"

    def candidates(self, definition: Definition) -> Sequence[LaunchCandidate]:
        spans = open_spans(definition)
        sizes = {span.axis: span.hint for span in spans}
        values = [statement for statement in walk(definition.body) if isinstance(statement, Value)]

        def elements(value: Value) -> int:
            tiled = [axis for axis in value.axes if axis in sizes]
            return volume(value.axes) // volume(tiled) * int(np.prod([sizes[a] for a in tiled]))

        for value in values:
            tiled = [axis for axis in value.axes if axis in sizes]
            while elements(value) > _TILE_ELEMENTS and any(sizes[axis] > 1 for axis in tiled):
                sizes[max(tiled, key=sizes.__getitem__)] //= 2
        moved = sum(elements(v) * v.dtype.itemsize for v in values if v.op == "load")
        ops = int(sum(elements(v) * volume(v.over) * element_cost(v) for v in values))
        work = sum(volume(value.axes) for value in values)
        options = Options(Geometry(tuple(sizes.values()), 1))
        return [LaunchCandidate(options, work, moved, ops, "memory-bound")]

    def compile(self, request: CompileRequest) -> CompiledKernel:
        sizing = partial(set_tile_sizes, sizes=request.options.geometry.tile)
        passes: dict[str, Pass] = {"tile sizes": sizing}
        if request.mode != "unchecked":
            passes = {"bounds checks": insert_bounds_checks, **passes}
        definition = run_passes(request.definition, passes)
        text = print_definition(definition)
        return request.result(definition.name, "tunewright-ir", text, text, definition)

    def load(self, compiled: CompiledKernel) -> LoadedKernel:
        assert isinstance(compiled.payload, Definition)
        return _InterpretedKernel(compiled.payload)


@dataclass(frozen=True)
class _InterpretedKernel:
    definition: Definition
    native_entry = None

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        interpret(self.definition, arguments)
