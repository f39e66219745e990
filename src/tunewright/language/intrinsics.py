"""The names that have a meaning only inside a kernel, where the front end gives it to them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tunewright.support.errors import CompileError

if TYPE_CHECKING:
    Const: TypeAlias = Any
else:

    class Const:
        """Annotates a parameter whose value is compiled in: `def blur(x, radius: tw.Const)`."""

        def __class_getitem__(cls, kind):
            return cls


def _outside_a_kernel(name: str) -> CompileError:
    return CompileError(f"tw.{name} works only inside a kernel: decorate the function @tw.kernel")


def tiles(begin: Any, end: Any = None, /, *, size: Any = None) -> Iterator[Any]:
    """Loops over `end`, or `begin` to `end`, a tile at a time. Tuples give up to four dimensions.

    The outermost loop is parallel. Tile sizes are the tuner's, but for those that `size` fixes.
    """
    raise _outside_a_kernel("tiles")


def grid(begin: Any, end: Any = None, /) -> Iterator[Any]:
    """Loops like `tiles`, but a point at a time: the indices are plain integers."""
    raise _outside_a_kernel("grid")


def zeros(shape: Any, dtype: Any = np.float64) -> Any:
    """A tile of zeros. Each item of the shape is a tile index or a length."""
    raise _outside_a_kernel("zeros")


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    """A tile of one value. Each item of the shape is a tile index or a length."""
    raise _outside_a_kernel("full")


def choice(*options: Any) -> Any:
    """One of the options, as a compile-time value. The tuner picks; the first is the default."""
    raise _outside_a_kernel("choice")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Adds to `array[index]` in one indivisible step, and returns what was there."""
    raise _outside_a_kernel("atomic_add")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lowers `array[index]` to the value in one indivisible step, and returns what was there."""
    raise _outside_a_kernel("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raises `array[index]` to the value in one indivisible step, and returns what was there."""
    raise _outside_a_kernel("atomic_max")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Sets `array[index]` in one indivisible step, and returns what was there."""
    raise _outside_a_kernel("atomic_exchange")


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Sets `array[index]` if it has the bits of `expected`, and returns what was there."""
    raise _outside_a_kernel("atomic_cas")


def random(seed: Any, counter: Any, *, dtype: Any = np.float32, count: int | None = None) -> Any:
    """A uniform number in [0, 1) that depends on the seed and the counter alone (Philox4x32-10).

    With `count`, a tuple of that many independent draws, for little more than the cost of one.
    """
    raise _outside_a_kernel("random")


def normal(seed: Any, counter: Any, *, dtype: Any = np.float32, count: int | None = None) -> Any:
    """Like `random`, but from the standard normal distribution."""
    raise _outside_a_kernel("normal")
