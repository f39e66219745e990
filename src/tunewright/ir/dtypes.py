"""The element types of the IR. They are NumPy's own dtypes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT32, INT64, UINT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)

INTEGERS: tuple[DType, ...] = tuple(np.dtype(f"{k}{size}") for k in "iu" for size in (1, 2, 4, 8))
FLOATS: tuple[DType, ...] = (FLOAT32, FLOAT64)
DTYPES: tuple[DType, ...] = (BOOL, *INTEGERS, *FLOATS)


def is_half(dtype: DType) -> bool:
    """Whether it is float16 or bfloat16, which are only loaded, stored and cast.

    Going by the name spares those who have no bfloat16 array the import of ml_dtypes.
    """
    return dtype.itemsize == 2 and dtype.isnative and dtype.name in ("float16", "bfloat16")


def is_wide(dtype: DType) -> bool:
    """Whether it is a half or complex, so that computing with it takes ops of another dtype."""
    return dtype.kind == "c" or is_half(dtype)


def kind_of(dtype: DType) -> str:
    """Its `kind`, but that bfloat16 is a float too."""
    return "f" if is_half(dtype) else dtype.kind


def part_dtype(dtype: DType) -> DType:
    """That of a complex number's real and imaginary parts."""
    return FLOAT32 if dtype.itemsize == 8 else FLOAT64
