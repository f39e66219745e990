"""Whether launches are being timed.

Native calls never ask. Each runs the plan that its entry names, and whenever the answer changes
all entries lose their plans, so that the next call fetches the plain one or the timed one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tunewright.runtime.profiling.log import Log

log: Log | None = None
"""Set while any profile is open."""

_heads: WeakValueDictionary[int, NDArray[np.int64]] = WeakValueDictionary()


def follow(head: NDArray[np.int64]) -> None:
    _heads[id(head)] = head


def turn(to: Log | None) -> None:
    global log
    log = to
    for reference in _heads.valuerefs():
        if (head := reference()) is not None:
            head[1] = 0
