"""Notices other programs on our cores.

OpenMP slows severalfold when it loses one core, so a busy machine can flatter the other side.
"""

from __future__ import annotations

import os
import time
from pathlib import Path

_BUSY_FIELDS = (1, 2, 3, 8)  # Of a line of /proc/stat: user, nice, system and steal.


def others_seconds() -> float:
    """A running total of the processor time that went to others. It stays at zero off Linux."""
    try:
        lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    except OSError:
        return 0.0
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    ticks = sum(int(words[field]) for words in lines if words[0] in ours for field in _BUSY_FIELDS)
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
