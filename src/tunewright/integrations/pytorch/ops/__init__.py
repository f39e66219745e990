"""ATen's ops, written in NumPy over traced arrays. Each module adds rows to the one table."""

from tunewright.integrations.pytorch.ops import (  # noqa: F401
    creation,
    indexing,
    layers,
    pointwise,
    reductions,
    views,
)
from tunewright.integrations.pytorch.ops.table import LOWERINGS

__all__ = ["LOWERINGS"]
