"""Scripts and phases, with the interpreter in the place of a GPU."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.arrays import DeviceArray
from tunewright.backends.gpu.phases import split_phases
from tunewright.backends.gpu.script import Script
from tunewright.backends.interpreter import backend
from tunewright.backends.interpreter.evaluate import interpret
from tunewright.ir.verifier import verify


class HostMemory:
    def allocate(self, size):
        return np.full(size, 0xA5, np.uint8)

    def write(self, buffer, offset, data):
        buffer[offset : offset + data.size] = data

    def read(self, buffer, offset, size):
        return buffer[offset : offset + size].copy()


def in_place(argument):
    if not isinstance(argument, DeviceArray):
        return argument
    return np.ndarray(argument.shape, argument.dtype, argument.buffer, 0, argument.strides)


@pytest.fixture
def phased(monkeypatch):
    """Runs a kernel in phases, asserts that it does as it does whole, and tells what was run."""

    def run(function, *args):
        seen = SimpleNamespace(dispatched=[])

        def in_phases(definition, arguments):
            script, seen.phases = split_phases(definition)
            seen.script = Script.from_json(json.loads(json.dumps(script.to_json())))
            for phase in seen.phases:
                verify(phase.definition)
            for dispatch in seen.script.dispatches(arguments, HostMemory()):
                seen.dispatched.append((dispatch.phase, dispatch.tiles))
                given = [in_place(argument) for argument in dispatch.arguments]
                interpret(seen.phases[dispatch.phase].definition, given)

        kernel = tw.kernel(function, device="interpreter")
        expected = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with monkeypatch.context() as patch:
            patch.setattr(backend, "interpret", in_phases)
            kernel(*args)
        kernel(*expected)
        for got, whole in zip(args, expected, strict=True):
            np.testing.assert_array_equal(got, whole)
        return seen

    return run


def scale(x, factor, out):
    for i in tw.tiles(x.shape[0], size=4):
        out[i] = x[i] * factor + x[0]


def test_checks_and_casts_stay_on_the_host(phased):
    seen = phased(scale, np.arange(10, dtype=np.float32), 0.1, np.zeros(10, np.float32))
    (phase,) = seen.phases
    assert seen.script.is_static and not phase.messages
    assert seen.dispatched == [(0, (3,))]
    assert np.float64 not in [parameter.dtype for parameter in phase.definition.parameters]


def test_a_hoisted_failure_is_raised_before_any_dispatch(phased):
    out = np.zeros(9)
    with pytest.raises(tw.BoundsError, match="index 9 is out of range"):
        phased(scale, np.ones(10), 2.0, out)
    assert not out.any()


def test_a_loop_with_no_tiles_is_not_dispatched(phased):
    assert phased(scale, np.ones(0), 2.0, np.ones(0)).dispatched == []


def test_values_pass_from_one_phase_to_the_next(phased):
    def normalise(x):
        total, first = x[:].sum(), x[:3].copy()
        for i in tw.tiles(x.shape[0], size=4):
            x[i] = x[i] / total
        for i in tw.grid(x.shape[0]):
            x[i] += (first * i).sum()

    seen = phased(normalise, np.arange(10.0))
    assert [phase.loop is not None for phase in seen.phases] == [False, True, True]
    assert seen.script.is_static


def test_the_host_loops_on_what_the_device_has_computed(phased):
    def halve(x, largest, count):
        steps = 0
        while largest[0] > 1:
            largest[0] = 0
            for i in tw.grid(x.shape[0]):
                x[i] /= 2
                tw.atomic_max(largest, 0, x[i])
            steps += 1
        count[0] = steps

    count = np.zeros(1, np.int64)
    seen = phased(halve, np.arange(20.0), np.array([19.0]), count)
    assert count[0] == 5 and not seen.script.is_static


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_tiles_are_carried_round_a_host_loop(phased, steps):
    def fibonacci(x, steps):
        older, newer = x[:2].copy(), x[2:4].copy()
        for _ in range(steps):
            older, newer = newer, older + newer
            for i in tw.tiles(x.shape[0], size=2):
                x[i] += older.sum()
        x[:2] = newer

    phased(fibonacci, np.arange(5.0), steps)


@pytest.mark.parametrize("twice", [0, 1])
def test_what_a_skipped_branch_would_read_back_is_read_again(phased, twice):
    def count_up(ends, twice, out):
        end = ends[:].max()
        if twice:
            for i in tw.grid(end):
                out[i] += 1
        for i in tw.grid(end):
            out[i] += 1

    out = np.zeros(5)
    phased(count_up, np.array([1, 3]), twice, out)
    assert out.sum() == 3 + 3 * twice
