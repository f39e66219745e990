"""`torch.compile(model, backend="tunewright")`, and kernels as PyTorch's ops."""

from tunewright.integrations.pytorch.custom_op import custom_op
from tunewright.integrations.pytorch.plans import plans

__all__ = ["custom_op", "plans"]
