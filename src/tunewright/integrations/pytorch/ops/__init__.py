"""ATen's ops, written in NumPy over traced arrays. Each module adds rows to the one table."""

from tunewright.integrations.pytorch.ops import (  # noqa: F401
    attention,
    convolution,
    creation,
    indexing,
    layers,
    losses,
    norms,
    pointwise,
    pooling,
    reductions,
    views,
)
from tunewright.integrations.pytorch.ops.table import LOWERINGS

__all__ = ["LOWERINGS"]
