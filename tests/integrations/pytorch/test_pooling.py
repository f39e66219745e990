"""Pools against eager."""

from itertools import cycle, product

import pytest
import torch
from torch import nn

from tests.integrations.pytorch import sweep
from tests.integrations.pytorch.compiling import compiled, leaving
from tests.integrations.pytorch.sweep import call
from tunewright.integrations.pytorch.ops import LOWERINGS

aten = torch.ops.aten
CASES = {
    aten.max_pool2d_with_indices.default: lambda t: [
        call(t(2, 3, 7, 9), [3, 3], [2, 2], [1, 1]),
        call(t(3, 6, 7), [2]),
        call(t(1, 2, 8, 7), [3, 2], [2, 3], [1, 0], [1, 1], True),
        call(t(1, 2, 5, 5), [2, 2], [2, 2], [1, 1], [1, 1], True),
        call(t(1, 2, 9, 8), [2, 3], [1, 2], [1, 1], [3, 2]),
        call(torch.full_like(t(1, 2, 5, 5), _lowest(t.dtype)), [3, 3], [1, 1], [1, 1], [2, 1]),
        call(t(0, 2, 4, 4), [2, 2]),
    ],
    aten.max_pool3d_with_indices.default: lambda t: [
        call(t(1, 2, 4, 5, 6), [2, 3, 2], [1, 2, 3], [1, 1, 0], [2, 1, 1], True),
    ],
    aten.avg_pool2d.default: lambda t: [
        call(t(2, 3, 7, 9), [3, 3], [2, 2], [1, 1]),
        call(t(3, 6, 7), [2]),
        call(t(1, 2, 8, 7), [3, 2], [2, 3], [1, 0], True),
        call(t(1, 2, 8, 7), [3, 2], [2, 3], [1, 0], True, False),
        call(t(1, 2, 5, 5), [2, 2], [2, 2], [1, 1], True, False),
        call(t(1, 2, 5, 5), [3, 3], [1, 1], [1, 1], False, True, -5),
        call(t(0, 2, 4, 4), [2, 2]),
    ],
    aten.avg_pool3d.default: lambda t: [
        call(t(1, 2, 4, 5, 6), [2, 3, 2], [1, 2, 3], [1, 1, 0], True, False),
    ],
    aten._adaptive_avg_pool2d.default: lambda t: [
        call(t(2, 3, 8, 6), [4, 2]),
        call(t(3, 7, 10), [3, 4]),
        call(t(1, 2, 3, 6), [7, 3]),
        call(t(1, 2, 1, 1), [2, 3]),
        call(t(0, 2, 5, 4), [2, 2]),
    ],
    aten._adaptive_avg_pool3d.default: lambda t: [call(t(1, 2, 4, 5, 6), [2, 3, 4])],
}


def _lowest(dtype):
    return -torch.inf if dtype.is_floating_point else torch.iinfo(dtype).min


def test_every_pool_has_cases():
    assert {op for op in LOWERINGS if "pool" in op.name()} == set(CASES)


def assert_all_as_eager(op, tensors, device):
    calls = [each for t in tensors for each in CASES[op](t) if not sweep.is_refused(op, each)]
    sweep.assert_compiled_as_eager(op, calls, device)


@pytest.mark.parametrize("op", CASES, ids=str)
def test_pool_agrees_with_eager(op):
    others = (*sweep.FLOATS[1:], *[torch.int64, torch.uint8] * ("max" in op.name()))
    kinds = [*product([torch.float32], sweep.STYLES), *zip(others, cycle(sweep.STYLES))]
    assert_all_as_eager(op, [sweep.Tensors(*kind) for kind in kinds], "interpreter")


@pytest.mark.parametrize("op", [op for op in CASES if "2d" in op.name()], ids=str)
def test_pool_in_machine_code(op):
    assert_all_as_eager(op, [sweep.Tensors(torch.float32, "extreme")], "cpu")


def test_pools_of_one_dimension_train_with_eagers_gradients():
    model = nn.Sequential(nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(3))
    x = torch.randn(2, 3, 21, requires_grad=True)
    backward = "max_pool2d_with_indices", "avg_pool2d", "_adaptive_avg_pool2d"
    with leaving(*(f"aten.{name}_backward.default" for name in backward)):
        ours = torch.autograd.grad(compiled(model)(x).square().sum(), x)
    torch.testing.assert_close(ours, torch.autograd.grad(model(x).square().sum(), x))
