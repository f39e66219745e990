"""`torch.compile(model, backend="tunewright")`, and kernels as PyTorch's ops."""

from tunewright.integrations.pytorch.plans import plans

__all__ = ["plans"]
