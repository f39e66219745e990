"""The GPU's kernels under `torch.compile`, and how graphs of CUDA tensors are cut."""

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

import tunewright as tw
from tests.integrations.pytorch.compiling import compiled, leaving
from tunewright.integrations.pytorch.nodes import is_part, obstacle_to
from tunewright.integrations.pytorch.partition import partition
from tunewright.integrations.pytorch.segment import Segment

aten = torch.ops.aten
PLACE = "cuda" if torch.cuda.is_available() else "cpu"
"""Without a GPU, the CPU's tensors are copied to Triton's interpreter."""


@pytest.mark.gpu("cuda")
def test_a_training_step_runs_in_triton():
    layers = nn.Embedding(9, 8), nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 9)
    model, tokens = nn.Sequential(*layers).to(PLACE), torch.randint(9, (6,), device=PLACE)

    def loss(tokens):
        return functional.cross_entropy(model(tokens), tokens)

    with leaving() as plans:
        losses = compiled(loss, "cuda")(tokens), loss(tokens)
        slopes = [torch.autograd.grad(each, list(model.parameters())) for each in losses]
    assert all(step.target.startswith("cuda") for plan in plans for step in plan.steps)
    assert_close(*losses)
    assert_close(*slopes)


@pytest.mark.gpu("cuda")
def test_writes_strides_and_made_tensors_come_back_from_triton():
    def function(x, scale):
        x[1:].mul_(scale)
        return x.t().bfloat16(), x.sum(), torch.arange(4, device=PLACE)

    ours, theirs = (torch.arange(12.0, device=PLACE).view(3, 4) for _ in range(2))
    with leaving():
        results = compiled(function, "cuda")(ours, torch.tensor(2.0))
        made = compiled(lambda: torch.arange(4, device=PLACE) * 2, "cuda")()
    assert_close(results, function(theirs, torch.tensor(2.0)), check_stride=True)
    assert_close((ours, made), (theirs, torch.arange(0, 8, 2, device=PLACE)))


def cut(function, *outlines):
    """The steps of its graph, for tensors of these shapes and devices."""
    with FakeTensorMode():
        graph = make_fx(function)(*(torch.empty(s, device=place) for s, place in outlines)).graph
    return list(partition(graph.nodes))


def ops_of(step):
    return [node.target for node in step if not is_part(node)]


def test_a_number_on_the_host_joins_the_gpus_kernels():
    def update(weight, slope, step):
        return aten.div(aten.sub(weight, aten.exp(slope)), aten.sqrt(step))

    root, run = cut(update, ((3,), "cuda"), ((3,), "cuda"), ((), "cpu"))
    assert obstacle_to(root) == "it computes a number on the host"
    assert ops_of(run) == [aten.exp.default, aten.sub.Tensor, aten.div.Tensor]
    segment = Segment("update", run)
    assert segment.host_scalars == {root}
    weight, slope = torch.randn(2, 3)
    (ours,) = tw.jit(segment, strict=True)(slope.numpy(), weight.numpy(), 2.0)
    assert_close(torch.from_numpy(ours), (weight - slope.exp()) / 2)
    assert_close(segment.on_tensors(slope, weight, 2.0)[0], (weight - slope.exp()) / 2)


def test_each_device_has_its_own_runs_and_pytorch_copies_between_them():
    def function(here, there):
        moved = aten._to_copy(aten.exp(here), device=torch.device("cuda", 0))
        return aten.add(aten.sin(there), moved), aten.cos(here)

    first, copy, second, third = cut(function, ((3,), "cpu"), ((3,), "cuda"))
    assert obstacle_to(copy) == "its tensors are on several devices"
    devices = [Segment("run", run).device.type for run in (first, second, third)]
    assert devices == ["cpu", "cuda", "cpu"]


def test_a_number_that_is_moved_to_the_gpu_is_made_there():
    (run,) = cut(lambda x: aten._to_copy(x, device=torch.device("cuda", 0)), ((), "cpu"))
    segment = Segment("moved", run)
    assert (segment.device.type, segment.host_scalars) == ("cuda", set(segment.inputs))


def test_fused_attention_on_a_gpu_is_pytorchs():
    def attend(q):
        q = aten.sin(q)
        return aten.exp(aten._scaled_dot_product_efficient_attention(q, q, q, None, False)[0])

    before, attention, after = cut(attend, ((1, 2, 8, 8), "cuda"))
    assert obstacle_to(attention) == "it has no lowering"
    assert (ops_of(before), ops_of(after)) == ([aten.sin.default], [aten.exp.default])
