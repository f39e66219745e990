"""The liberties that the CPU takes with a kernel, beyond those that the IR gives every back end."""

from __future__ import annotations

from collections.abc import Iterator

from tunewright.backends.cpu.knobs import Knobs
from tunewright.backends.records import Options
from tunewright.ir.analysis import reduction_name
from tunewright.ir.liberties import BLOCKS, REGROUPING, RUNNING_MAXIMUM, SCAN_IN_LANES, Liberty
from tunewright.ir.nodes import Definition, Loop, Value, walk
from tunewright.ir.passes.accumulation import accumulation
from tunewright.ir.passes.block_reductions import blockable_reductions, blocked_axis
from tunewright.ir.passes.inner_lanes import runs_in_lanes
from tunewright.ir.passes.running_maximum import weighted_sums


def taken_on_cpu(definition: Definition, options: Options) -> Iterator[Liberty]:
    knobs = {**Knobs()._asdict(), **dict(options.knobs)}
    for match in weighted_sums(definition).values() if knobs["softmax_block"] else ():
        yield RUNNING_MAXIMUM, match.dot.dtype, ""
    for reduction in blockable_reductions(definition):
        if 0 < knobs["reduction_block"] < blocked_axis(reduction).hint:
            yield BLOCKS, reduction.dtype, reduction_name(reduction)
    for statement in walk(definition.body):
        if isinstance(statement, Value) and statement.op == "scan":
            yield SCAN_IN_LANES, statement.dtype, statement.attribute[0]
        elif isinstance(statement, Loop) and runs_in_lanes(statement):
            for carry in statement.carries:
                if found := accumulation(carry, statement):
                    yield REGROUPING, carry.current.dtype, found[0]
