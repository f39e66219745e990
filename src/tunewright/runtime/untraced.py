"""Keeps `torch.compile` out of Tunewright's own Python.

After the graph break at a call, it would go on to trace every frame that it meets.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

EXPOSED: list[Callable[..., Any]] = []
"""The entries that PyTorch has not been told of, since that must wait until it is imported."""


def untraced(entry: F) -> F:
    """Marks a function by which a call enters Python. `hide` covers it and all that it calls."""
    EXPOSED.append(entry)
    if "torch" in sys.modules:
        hide()
    return entry


def hide() -> None:
    """It has no effect on frames that have begun, so an entry that calls it must start again."""
    frames = getattr(getattr(sys.modules["torch"], "_C", None), "_dynamo", None)
    frames = getattr(frames, "eval_frame", None)
    entries, EXPOSED[:] = list(EXPOSED), ()
    if frames is not None and hasattr(frames, "_FrameExecStrategy"):
        skip = frames._FrameAction.SKIP
        for entry in entries:
            # A copy, since `torch.compiler.reset` clears the mark of code that was once traced.
            entry.__code__ = code = entry.__code__.replace()
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


# What `torch.compiler.disable` leaves on a function, for a graph break without a warning.
vars(hide).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=None)
