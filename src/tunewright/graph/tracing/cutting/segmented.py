"""Runs a call as it is traced, a segment at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tunewright.graph.tracing.cutting.cuts import Compute, Cutter
from tunewright.graph.tracing.recording import ACTIVE, Recording, Unsupported
from tunewright.graph.tracing.stand_ins.tape import Tape
from tunewright.graph.tracing.tracer import conclude, run_function, start_and_names


def run_in_segments(
    function: Callable[..., Any], leaves: Sequence[Any], structure: Hashable, compute: Compute
) -> Callable[[], Any]:
    """Gives the function that makes the call's effects and its result. Until then it has none."""
    start, names = start_and_names(function, leaves, structure)
    recording = Recording(function, Tape(leaves), start, traces_creation=True)
    cutter = recording.cutter = Cutter(recording, compute)

    def ending(returned: Any) -> Callable[[], Any]:
        trace, count = conclude(returned, names), len(recording.arguments)
        arrays = cutter.final([*trace.outputs, *(node for _, node in trace.updates)])
        outputs, changed = arrays[: len(trace.outputs)], arrays[len(trace.outputs) :]

        def finish() -> Any:
            for (slot, _), array in zip(trace.updates, changed, strict=True):
                np.copyto(leaves[slot] if slot < count else trace.captured[slot - count], array)
            if text := cutter.printed.getvalue():
                print(text, end="", flush=True)
            if trace.finish:
                return trace.finish(*leaves, *outputs)
            return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

        return finish

    token = ACTIVE.set(recording)
    try:
        return ending(run_function(names, structure))
    except KeyboardInterrupt:
        # Nobody wants the call started over, so what it has done so far must show.
        with suppress(Unsupported, Exception):
            ending(None)()
        raise
    finally:
        ACTIVE.reset(token)
        # The two refer to each other, and hold arrays that should not wait for the collector.
        recording.cutter = None
