"""Turns scalar parameters into 0-d arrays, for numbers that an earlier kernel leaves in memory."""

from __future__ import annotations

from collections.abc import Container

from tunewright.ir.nodes import Array, Definition, Value
from tunewright.ir.rewriter import Rewriter


def scalars_from_memory(definition: Definition, names: Container[str]) -> Definition:
    rewriter = Rewriter(definition)
    for position, parameter in enumerate(definition.parameters):
        if isinstance(parameter, Value) and parameter.attribute in names:
            array = Array(parameter.attribute, parameter.dtype, (), parameter.dtype.itemsize)
            rewriter.builder.parameters[position] = array
            rewriter.values[parameter] = rewriter.builder.load(array, ())
    return rewriter.run()
