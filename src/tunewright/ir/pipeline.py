"""Runs a back end's passes in order, verifying each result and showing it when asked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from tunewright.ir.nodes import Definition
from tunewright.ir.printer import print_definition
from tunewright.ir.verifier import verify
from tunewright.support.log import log_stage

Pass = Callable[[Definition], Definition]


def run_passes(definition: Definition, passes: Mapping[str, Pass]) -> Definition:
    for name, run in {"input": lambda unchanged: unchanged, **passes}.items():
        definition = run(definition)
        log_stage(definition.name, name, partial(print_definition, definition))
        verify(definition)
    return definition
