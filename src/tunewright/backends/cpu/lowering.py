"""The CPU's passes, from a definition and a candidate's choices to what is scheduled."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.records import ExecutionMode
from tunewright.ir.nodes import Definition, Loop, walk
from tunewright.ir.passes.block_reductions import block_reductions
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.tile_sizes import set_tile_sizes
from tunewright.ir.pipeline import Pass


def cpu_passes(
    definition: Definition, tile: Sequence[int], knobs: Knobs, mode: ExecutionMode = "unchecked"
) -> dict[str, Pass]:
    passes: dict[str, Pass] = {}
    if mode != "unchecked":
        from tunewright.ir.passes.bounds_checks import insert_bounds_checks

        # First, while the loops are still the user's and indices are plain sums of their counters.
        passes["bounds checks"] = insert_bounds_checks
    passes["tile sizes"] = partial(set_tile_sizes, sizes=tile)
    kinds = {statement.kind for statement in walk(definition.body) if isinstance(statement, Loop)}
    if kinds & {"points", "tiles"}:
        from tunewright.ir.passes.fusion import reduce_before_atomics
        from tunewright.ir.passes.inner_lanes import inner_loops_to_lanes
        from tunewright.ir.passes.lanes import points_to_lanes

        passes["lanes"] = points_to_lanes
        passes["inner lanes"] = inner_loops_to_lanes
        passes["reduced atomics"] = reduce_before_atomics
    if knobs.softmax_block:
        from tunewright.ir.passes.running_maximum import run_maxima

        passes["running maxima"] = partial(run_maxima, size=knobs.softmax_block)
    if knobs.reduction_block:
        passes["blocked reductions"] = partial(block_reductions, size=knobs.reduction_block)
    if knobs.paired:
        from tunewright.ir.passes.paired_dots import pair_dots

        passes["paired dots"] = pair_dots
    # Last, because the scheduler gives a loop to every reduction that it finds.
    passes["dead values"] = remove_dead_values
    return passes
