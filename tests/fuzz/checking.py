"""Runs a case through the compiler, and holds all that it does to the plain run."""

import random
import re
import runpy
import tempfile
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import tunewright as tw
from tests.fuzz import plain
from tests.fuzz.arrays import made
from tests.fuzz.routes import ROUTES
from tests.fuzz.variations import varied
from tests.harnesses.fences import fenced, fenced_outputs
from tunewright.graph.planning import stages
from tunewright.graph.planning.storage import seams, updates
from tunewright.runtime.measuring.launch_tuning import LaunchChoices

LEFT_TO_NUMPY = (
    r"np\.sort|reshape|scalar as|`out` array|\.at is not compiled for"
    "|a branch on|as a Python number|(bincount|flatnonzero) needs|result is not used"
    "|a long Python loop|a vector, in place|(vector_norm|cross) is not|makes element by element"
)
"""Any other refusal is a failure, so that the comparison has force."""
LEFT_FOR_WIDE_DTYPES = "|complex|float16|accumulate|cumsum|cumprod|a selection"
MAY_GIVE_HALVES = "copysign|heaviside|ldexp|sqrt|'f2'"
AS_IF_LARGE = {
    seams: {"_WORTH_SPLITTING": 0, "_SMALLEST_SPLIT": 0, "_SHORTEST_RUN": 0},
    stages: {"_SHORT_GRAPH": 0, "_LONGEST_STAGE": 24},
    updates: {"_SMALL": 0},
}


def check(case):
    """Raises if a result, an argument or an alias differs. Says whether all was compiled."""
    rng, expected = random.Random(case.candidate), plain.run(case)
    with _surroundings(case, rng) as folder:
        path = folder / "program.py"  # A kernel is compiled from its file.
        path.write_text(f"import math, numpy as np, tunewright as tw\n{case.text()}\n")
        function = runpy.run_path(str(path))["f"]
        if case.front == "jit":
            compiled = tw.jit(function, device=case.device, strategy=case.strategy)
            is_whole = _first_call(case, compiled, expected)
        else:
            compiled, is_whole = _pinned_kernel(case, function, rng), True
        call = ROUTES[case.route if is_whole else "direct"](compiled, case, folder)
        # The first call, the switch to the native path, and that path.
        sides = (True, False, True)[: 1 if case.device == "interpreter" else 3]
        for at_end in sides[case.front == "jit" :]:
            _compare(case, call, expected, at_end)
        if case.variation:
            _compare_or_fail_alike(varied(case), call)
    return is_whole


def _compare_or_fail_alike(case, call):
    try:
        expected = plain.run(case)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        if case.front == "jit" and case.route == "direct" and "tw." not in case.source:
            with pytest.raises(type(error)):
                call(*made(case.arguments))
    except (AttributeError, ArithmeticError, RuntimeWarning):
        return
    else:
        if plain.defined(case, every_line=case.front == "kernel"):
            _compare(case, call, expected, True)


def _compare(case, call, expected, at_end):
    ours = made(case.arguments, lambda array: fenced(array, at_end))
    results = call(*ours) or ()
    _assert_same("result", results, expected[0], case.tolerance)
    _assert_same("argument", ours, expected[1], case.tolerance)
    assert _aliases(results, ours) == _aliases(*expected), "the aliases differ"


@contextmanager
def _surroundings(case, rng):
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        warnings.filterwarnings("error", "(?s).*(InternalError|compiling it failed)")
        stack.enter_context(tw.settings(tune="off", cpu_target=case.cpu_target))
        stack.enter_context(fenced_outputs())
        if case.as_if_large:
            for module, values in AS_IF_LARGE.items():
                stack.enter_context(patch.multiple(module, **values))
        if case.candidate and case.front == "jit":
            stack.enter_context(
                patch.object(LaunchChoices, "chosen", lambda self, _: rng.choice(self.candidates))
            )
        yield Path(stack.enter_context(tempfile.TemporaryDirectory()))


def _first_call(case, compiled, expected):
    with warnings.catch_warnings(record=True, action="always", category=tw.FallbackWarning) as told:
        _compare(case, compiled, expected, True)
    is_wide = any(np.asarray(each).dtype.char in "eEFD" for each in made(case.arguments))
    is_wide |= bool(re.search(MAY_GIVE_HALVES, case.source))
    known = LEFT_TO_NUMPY + LEFT_FOR_WIDE_DTYPES * is_wide
    for text in (str(each.message) for each in told):
        assert "InternalError" not in text and re.search(known, text.splitlines()[0]), text
    return not told


def _pinned_kernel(case, function, rng):
    kernel = tw.kernel(function, device=case.device, mode=case.mode)
    if not case.candidate:
        return kernel
    chosen = rng.choice(kernel.candidates(*made(case.arguments)))
    if chosen.geometry.tile and rng.random() < 0.5:
        # Small arrays would otherwise fit one tile on one thread.
        tile = tuple(rng.choice([8, 16]) for _ in chosen.geometry.tile)
        threads = 2 if case.device == "cpu" else chosen.geometry.threads
        small = chosen.geometry._replace(tile=tile, threads=threads)
        chosen = replace(chosen, options=chosen.options._replace(geometry=small))
    return kernel.using(chosen)


def _assert_same(role, ours, theirs, tolerance):
    for n, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
        assert type(got) is type(wanted), f"a type differs\n{role} {n}: {got!r} for {wanted!r}"
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert got.dtype == wanted.dtype, f"a dtype differs\n{role} {n}: {got!r} for {wanted!r}"
        if got.dtype.name == "bfloat16":  # NumPy's comparison does not know its NaN.
            got, wanted = got.astype(np.float32), wanted.astype(np.float32)
        if tolerance:
            np.testing.assert_allclose(
                got, wanted, tolerance, tolerance, err_msg=f"{role} {n}", strict=True
            )
        else:
            np.testing.assert_array_equal(got, wanted, f"{role} {n}", strict=True)


def _aliases(results, arguments):
    return [[np.may_share_memory(result, each) for each in arguments] for result in results]
