"""Arrays that candidates reach other than through the arguments."""

from functools import partial

import numpy as np
import pytest

import tunewright as tw


class Model:
    def __init__(self):
        self.w = np.zeros(3)

    def step(self, x):
        self.w += x


def add_into(x, out):
    out += x


def stepping(model):
    def step(x):
        model.w += x

    return step


@pytest.mark.parametrize("is_reference", [True, False])
@pytest.mark.parametrize("make", [stepping, lambda m: m.step, lambda m: partial(add_into, out=m.w)])
def test_an_array_that_trials_build_up_is_restored_and_refused(world, make, is_reference):
    model = Model()
    both = {"idle": world.costing("idle", 9, lambda x: None)}
    both["adds"] = world.costing("adds", 1, make(model))
    f = world.autotune(both, reference="adds" if is_reference else "idle")
    for _ in range(2):  # No record is left to serve the second call.
        with pytest.raises(tw.TuneError, match="Pass it as an argument"):
            f(np.ones(3))
    assert not model.w.any()


def test_a_scratch_buffer_works_and_is_put_back(world):
    scratch = np.zeros(3)
    f = world.autotune(world.pair(lambda x: np.negative(x, out=scratch).sum()))
    assert f.tune(np.ones(3)).selected == "fast" and not scratch.any()
    assert f(np.ones(3)) == -3
