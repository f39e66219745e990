"""An explicit `tune` takes up what a kernel's record left undone."""

import numpy as np
import pytest

import tunewright as tw


def doubled(x):
    return x * 2


def double(x, out):
    for i in tw.grid(x.shape[0]):
        out[i] = x[i] * 2


@pytest.mark.parametrize(("make", "body", "count"), [(tw.jit, doubled, 1), (tw.kernel, double, 2)])
def test_a_larger_budget_resumes_a_starved_record(empty_cache, make, body, count):
    f, args = make(body), [np.ones(1 << 18, np.float32) for _ in range(count)]
    assert not f.tune(*args, budget=1e-6).complete
    assert f.tune(*args, budget=1e-6).source == "cache"
    with tw.settings(tune="explore"):
        before = tw.stats().tunings
        make(body)(*args)
        assert tw.stats().tunings == before
    assert f.tune(*args, budget=0.2).source == "measured"
