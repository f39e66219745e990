"""Random programs against NumPy, under every strategy: results, aliases and changed arguments.

`FUZZ_SEEDS=1000:1200 pytest tests/graph/test_random_programs.py` tries other seeds.
"""

import os
import random
import re

import numpy as np
import pytest

import tunewright as tw
from tests.graph.random_arrays import duplicate, random_arguments
from tests.graph.random_programs import NUMBER, function_of, random_lines, source_of
from tunewright.graph.strategies import POLICIES

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:50").split(":")))

KNOWN_LIMITS = (
    r"np\.sort|reshape|scalar as|`out` array|\.at is not compiled for"
    "|a branch on|as a Python number|(bincount|flatnonzero) needs|result is not used"
)
"""What may be left to NumPy. Any other refusal is a failure, so that the comparison has force."""
LIMITS_OF_WIDE_DTYPES = "|complex|float16|accumulate|np.cum|a selection"

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::tunewright.FallbackWarning"
)


def aliases(results, arguments):
    return [[np.may_share_memory(result, each) for each in arguments] for result in results]


def first_call(function, arguments, **options):
    """The compiled function, and what it gave."""
    compiled = tw.jit(function, strict=True, **options)
    try:
        return compiled, compiled(*arguments, NUMBER)
    except tw.CompileError as error:
        is_wide = any(each.dtype.char in "eFD" for each in arguments)
        known = KNOWN_LIMITS + LIMITS_OF_WIDE_DTYPES * is_wide
        if "InternalError" in str(error) or not re.search(known, str(error).splitlines()[0]):
            raise
    compiled = tw.jit(function, **options)
    return compiled, compiled(*arguments, NUMBER)


def assert_agrees(function, arguments, copy, **options):
    theirs = list(map(duplicate, arguments))
    expected, compiled = function(*theirs, NUMBER), None
    for _ in range(3):  # The first call, the switch to the native path, and that path.
        ours = list(map(copy, arguments))
        if compiled is None:
            compiled, results = first_call(function, ours, **options)
        else:
            results = compiled(*ours, NUMBER)
        for got, wanted in zip([*results, *ours], [*expected, *theirs], strict=True):
            assert type(got) is type(wanted)
            np.testing.assert_array_equal(got, wanted, strict=True)
        assert aliases(results, ours) == aliases(expected, theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, fenced, choose):
    rng = random.Random(seed)
    arguments = random_arguments(rng)
    source = source_of(*random_lines(rng, arguments))
    print(source, *((each.dtype, each.shape, each.strides) for each in arguments), sep="\n")
    if seed % 2:
        choose(rng.choice)
    is_small = max(each.size for each in arguments) < 5000
    for strategy in POLICIES:
        print(strategy)
        assert_agrees(
            function_of(source),
            arguments,
            lambda array: fenced(array, rng.random() < 0.7),
            device="interpreter" if is_small and seed % 5 == 0 else "cpu",
            strategy=strategy,
        )
