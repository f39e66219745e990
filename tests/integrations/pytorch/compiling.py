"""What the tests of `torch.compile` share."""

from contextlib import contextmanager

import torch

import tunewright as tw

DRAWS = "aten.bernoulli.p", "aten.empty_permuted.default"
"""What PyTorch does for dropout."""


def compiled(function, device=None, **options):
    return torch.compile(function, backend="tunewright", options={"device": device}, **options)


@contextmanager
def leaving(*ops):
    """Kernels run within the block, and PyTorch runs these ops alone, by their names."""
    before = tw.stats().fallbacks
    with tw.pytorch.plans() as plans:
        yield plans
    left = {step.reason.partition(":")[0] for plan in plans for step in plan.fallbacks}
    assert left == set(ops), [str(step) for plan in plans for step in plan.fallbacks]
    assert any(plan.kernels for plan in plans)
    assert tw.stats().fallbacks == before


def relative_error(ours, eager):
    assert (ours.dtype, ours.shape) == (eager.dtype, eager.shape)
    return float((ours.detach().double() - eager.detach().double()).norm() / eager.detach().norm())
