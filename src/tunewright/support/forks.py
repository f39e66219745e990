"""What must happen when the process forks. Windows has no forks, so nothing is kept there."""

from __future__ import annotations

import os
from collections.abc import Callable


def after_fork(in_child: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


def around_fork(pause: Callable[[], object], resume: Callable[[], object]) -> None:
    """Both the parent and the child resume."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=pause, after_in_parent=resume, after_in_child=resume)
