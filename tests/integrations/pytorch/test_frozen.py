import gc
import weakref

import numpy as np
import pytest
import torch

from tunewright.integrations.pytorch import binding, frozen


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(128, 192), requires_grad=False)

    def forward(self, x):
        return x @ self.weight


@pytest.fixture(scope="module")
def compiled():
    return torch.compile(lambda layer, x: layer(x), backend="tunewright", dynamic=False)


@pytest.fixture
def served(monkeypatch):
    """The packed copy that each call was given, or None."""
    arrays = []
    monkeypatch.setattr(binding, "packed", lambda w: arrays.append(frozen.packed(w)) or arrays[-1])
    return arrays


def check(compiled, layer, rows=8):
    x = torch.randn(rows, 128)
    with torch.no_grad():
        torch.testing.assert_close(compiled(layer, x), layer(x), atol=1e-4, rtol=1e-4)


def test_a_frozen_weight_is_packed_once_for_all_graphs(compiled, served):
    layer = Layer()
    for rows in (8, 8, 5):
        check(compiled, layer, rows)
    assert served[0].flags.f_contiguous
    assert served[0] is served[1] is served[2]


def through_numpy(layer):
    layer.weight.numpy()[3] = 7


def behind_another_mark(layer):
    layer.weight.add_(1)
    torch._lazy_clone(layer.weight)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.mul_(2),
        lambda layer: layer.weight.data[5, 7].add_(9),
        lambda layer: setattr(layer.weight, "data", torch.randn(128, 192)),
        lambda layer: layer.load_state_dict(Layer().state_dict()),
        lambda layer: np.from_dlpack(layer.weight).fill(3),
        lambda layer: layer.weight.untyped_storage().fill_(0),
        through_numpy,
        behind_another_mark,
    ],
)
def test_a_changed_weight_is_never_served_stale(compiled, served, change):
    layer = Layer()
    check(compiled, layer)
    assert served[0] is not None
    change(layer)
    check(compiled, layer)


@pytest.mark.parametrize(
    "lend", [torch.Tensor.numpy, np.from_dlpack, lambda weight: torch.from_dlpack(weight.data[1:])]
)
def test_a_weight_that_others_can_reach_is_not_packed(compiled, served, lend):
    layer = Layer()
    view = lend(layer.weight)
    check(compiled, layer)
    view[...] = 1
    check(compiled, layer)
    assert served == [None, None]


def test_a_weight_that_keeps_changing_is_left_alone(compiled, served):
    layer = Layer()
    for _ in range(6):
        check(compiled, layer)
        layer.weight.add_(1)
    assert served[0] is not None and served[-1] is None


def test_a_trainable_weight_is_not_packed():
    assert frozen.packed(torch.nn.Parameter(torch.randn(128, 192))) is None


def test_the_copy_goes_with_its_weight():
    layer = Layer()
    copy = weakref.ref(frozen.packed(layer.weight))
    del layer
    gc.collect()
    assert copy() is None
