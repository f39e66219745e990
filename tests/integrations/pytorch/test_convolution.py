"""Convolutions against eager."""

import runpy
from pathlib import Path

import pytest
import torch
from torch import nn

from tests.integrations.pytorch import sweep
from tests.integrations.pytorch.compiling import compiled, leaving, relative_error
from tests.integrations.pytorch.sweep import call
from tunewright.integrations.pytorch.ops import winograd

OP = torch.ops.aten.convolution.default
EXAMPLE = Path(__file__).parents[3] / "examples/resnet.py"


def convolution(x, weight, bias=None, stride=(1,), padding=(0,), dilation=(1,), groups=1):
    settings = map(list, (stride, padding, dilation))
    return call(x, weight, bias, *settings, False, [0], groups)


def cases(t):
    w = t.tame
    return [
        convolution(t(2, 3, 7, 9), w(5, 3, 3, 3), w(5), padding=(1, 1)),
        convolution(t(1, 3, 9, 8), w(4, 3, 2, 3), None, (2, 3), (3, 0), (2, 1)),
        convolution(t(1, 4, 6, 6), w(6, 2, 3, 3), w(6), groups=2),
        convolution(t(2, 5, 6, 7), w(5, 1, 3, 3), None, (2, 2), (1, 1), groups=5),
        convolution(t(1, 3, 5, 5), w(6, 1, 2, 2), groups=3),
        convolution(t(2, 6, 5, 5), w(3, 6, 1, 1), stride=(2, 2)),
        convolution(t(1, 3, 3, 3), w(12, 3, 3, 3), w(12), padding=(1, 1)),
        convolution(t(1, 3, 4, 4), w(1, 3, 4, 4)),
        convolution(t(2, 3, 17), w(4, 3, 5), w(4), (2,), (4,), (3,)),
        convolution(t(1, 2, 4, 5, 6), w(3, 2, 2, 3, 2), None, (1, 2, 1), (1, 1, 0)),
        convolution(t(0, 3, 5, 5), w(4, 3, 3, 3), w(4)),
        convolution(t(1, 2, 1, 1), w(1, 2, 1, 1), padding=(1, 2)),
    ]


def results_of(calls, device):
    results, left = sweep.compiled(*sweep.captured(OP, calls), device)
    assert left == []
    return zip(calls, results, strict=True)


@pytest.mark.parametrize(
    ("dtype", "style", "device"),
    [
        (torch.float32, "dense", "cpu"),
        (torch.float32, "strided", "interpreter"),
        (torch.float64, "extreme", "interpreter"),
        (torch.bfloat16, "dense", "interpreter"),
        (torch.float16, "strided", "interpreter"),
        (torch.int64, "dense", "interpreter"),
    ],
    ids=str,
)
def test_convolution_agrees_with_eager(dtype, style, device):
    calls = [each for each in cases(sweep.Tensors(dtype, style)) if not sweep.is_refused(OP, each)]
    assert len(calls) > 8
    for each, ours in results_of(calls, device):
        sweep.assert_as_eager(OP, each, ours)


@pytest.mark.parametrize(
    ("image", "outputs", "padding", "dtype", "side", "error"),
    [
        ((2, 48, 23, 18), 40, (1, 1), torch.float32, 4, 3e-6),
        ((1, 128, 16, 13), 112, (0, 2), torch.float32, 2, 1e-6),
        ((1, 48, 24, 24), 48, (1, 1), torch.float64, 4, 1e-14),
    ],
)
def test_winograd_stays_accurate(monkeypatch, image, outputs, padding, dtype, side, error):
    sides, in_tiles = set(), winograd.in_tiles
    monkeypatch.setattr(winograd, "in_tiles", lambda *args: sides.add(args[-1]) or in_tiles(*args))
    x, weight = (torch.randn(shape, dtype=dtype) for shape in (image, (outputs, image[1], 3, 3)))
    ((_, ours),) = results_of([convolution(x, weight, padding=padding)], "cpu")
    exact = nn.functional.conv2d(x.double(), weight.double(), padding=padding)
    assert sides == {side}
    assert relative_error(ours.double(), exact) < error


@torch.no_grad()
def test_norm_residual_and_rectifier_are_the_epilogue():
    conv, norm = nn.Conv2d(8, 8, 5, padding=2), nn.BatchNorm2d(8).eval()
    x = torch.randn(2, 8, 12, 12).contiguous(memory_format=torch.channels_last)

    def block(x):
        return (norm(conv(x)) + x).relu()

    with leaving() as plans:
        ours = compiled(block)(x)
    torch.testing.assert_close(ours, block(x), check_stride=True)
    (product,) = [kernel for kernel in plans[0].kernels if "dot" in kernel.summary]
    assert "maximum" in product.summary


@torch.no_grad()
def test_resnet_runs_whole_and_sees_new_weights():
    model, x = runpy.run_path(str(EXAMPLE))["ResNet18"](8, 10).eval(), torch.randn(1, 3, 40, 40)
    ours = compiled(model)
    with leaving():
        assert relative_error(ours(x), model(x)) < 1e-5
        before = model(x)
        model.layer2[0].conv1.weight.data.mul_(-4)
        assert relative_error(ours(x), model(x)) < 1e-5 < relative_error(before, model(x))


def test_transposed_and_backward_convolutions_are_listed_steps():
    model = nn.Sequential(nn.Conv1d(2, 8, 3), nn.Tanh(), nn.ConvTranspose1d(8, 2, 2, 2))
    x, weights = torch.randn(2, 2, 20), list(model.parameters())
    with leaving("aten.convolution.default", "aten.convolution_backward.default"):
        ours = torch.autograd.grad(compiled(model)(x).square().mean(), weights)
    torch.testing.assert_close(ours, torch.autograd.grad(model(x).square().mean(), weights))


@torch.no_grad()
def test_image_sizes_may_vary():
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.MaxPool2d(2, ceil_mode=True))
    ours = compiled(model, dynamic=True)
    with leaving():
        for shape in ((2, 3, 10, 13), (3, 3, 17, 9)):
            x = torch.randn(shape)
            torch.testing.assert_close(ours(x), model(x))
