"""Runs translated kernels on the IR's interpreter."""

import inspect

import numpy as np
import pytest

from tunewright.backends.interpreter.evaluate import interpret
from tunewright.ir.passes.tile_sizes import open_spans, set_tile_sizes
from tunewright.ir.verifier import verify
from tunewright.language.frontend import (
    ArrayType,
    Constant,
    ScalarType,
    constant_parameters,
    translate,
)


def type_of(value):
    if isinstance(value, np.ndarray):
        static = tuple(extent <= 3 for extent in value.shape)
        return ArrayType(value.dtype, value.shape, static, (None,) * value.ndim, value.nbytes)
    if isinstance(value, int | float | np.number):
        return ScalarType(np.asarray(value).dtype, not isinstance(value, np.number), value)
    return Constant(value)


def translated(function, *arguments, choices=()):
    constants = constant_parameters(function)
    names = inspect.signature(function).parameters
    types = {
        name: Constant(value) if name in constants else type_of(value)
        for name, value in zip(names, arguments, strict=True)
    }
    translation = translate(function, types, choices)
    verify(translation.definition)
    pairs = zip(arguments, types.values(), strict=True)
    return translation, [value for value, kind in pairs if not isinstance(kind, Constant)]


@pytest.fixture(scope="session")
def translation():
    return lambda *arguments, **options: translated(*arguments, **options)[0]


@pytest.fixture(scope="session")
def run():
    def run(function, *arguments, size=4, choices=()):
        translation, given = translated(function, *arguments, choices=choices)
        definition = translation.definition
        definition = set_tile_sizes(definition, [size] * len(open_spans(definition)))
        verify(definition)
        interpret(definition, [*given, *translation.captured])

    return run
