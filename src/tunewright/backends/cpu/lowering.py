"""The CPU's passes, from a definition and a candidate's choices to a schedule."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tunewright.backends.cpu.knobs import Knobs
from tunewright.ir.passes.block_reductions import block_reductions
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.tile_sizes import set_tile_sizes
from tunewright.ir.pipeline import Pass


def cpu_passes(tile: Sequence[int], knobs: Knobs) -> dict[str, Pass]:
    passes: dict[str, Pass] = {"tile sizes": partial(set_tile_sizes, sizes=tile)}
    if knobs.reduction_block:
        passes["blocked reductions"] = partial(block_reductions, size=knobs.reduction_block)
    # Last, because the scheduler gives a loop to every reduction that it finds.
    passes["dead values"] = remove_dead_values
    return passes
