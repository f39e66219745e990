"""The element types of the IR. They are NumPy's own dtypes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT32, INT64, UINT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{k}{size}") for k in "iu" for size in (1, 2, 4, 8))
FLOATS: tuple[DType, ...] = (FLOAT32, FLOAT64)
DTYPES: tuple[DType, ...] = (BOOL, *INTEGERS, *FLOATS)
