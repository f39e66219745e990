"""The passes that come before a kernel is cut into phases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tunewright.backends.records import ExecutionMode
from tunewright.backends.triton.knobs import Knobs
from tunewright.backends.triton.schedule.locating import locate_along_one_axis
from tunewright.backends.triton.schedule.splitting import split_reductions
from tunewright.ir.nodes import Array, Definition
from tunewright.ir.passes.bounds_checks import insert_bounds_checks
from tunewright.ir.passes.dead_values import remove_dead_values
from tunewright.ir.passes.fusion import reduce_before_atomics
from tunewright.ir.passes.inner_lanes import inner_loops_to_lanes
from tunewright.ir.passes.lanes import points_to_lanes
from tunewright.ir.passes.running_maximum import run_maxima
from tunewright.ir.passes.tile_sizes import set_tile_sizes
from tunewright.ir.pipeline import run_passes


def lower(
    definition: Definition, tile: Sequence[int], knobs: Knobs, mode: ExecutionMode = "unchecked"
) -> tuple[Definition, list[Array]]:
    """The definition, and the workspaces that it needs."""
    # Checks go in first, while indices are still plain sums of the loops' counters.
    checks = {} if mode == "unchecked" else {"bounds checks": insert_bounds_checks}
    running = {"running maxima": partial(run_maxima, size=knobs.softmax_block)}
    definition = run_passes(
        definition,
        {
            **checks,
            "tile sizes": partial(set_tile_sizes, sizes=tile),
            "lanes": points_to_lanes,
            "inner lanes": inner_loops_to_lanes,
            "reduced atomics": reduce_before_atomics,
            **(running if knobs.softmax_block else {}),
            "positions": locate_along_one_axis,
            "dead values": remove_dead_values,
        },
    )
    return split_reductions(definition, knobs.split) if knobs.split else (definition, [])
