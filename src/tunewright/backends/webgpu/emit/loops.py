"""Opens the loops in which an invocation visits its share of a tile."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tunewright.backends.webgpu.emit.frame import At, Frame, Position
from tunewright.backends.webgpu.schedule.records import Spread
from tunewright.ir.nodes import Axis


def lane_along(spread: Spread, axis: Axis, team: int) -> str:
    """An invocation's place among those along an axis."""
    count, stride = spread.lanes[axis], spread.stride(axis)
    if count == 1:
        return "0"
    text = "lane" if stride == 1 else f"(lane >> {stride.bit_length() - 1}u)"
    return text if count * stride == team else f"({text} & {count - 1})"


def guard(conditions: Iterable[str]) -> str:
    """A block's header, which is empty if there is nothing to test."""
    test = " && ".join(filter(None, conditions))
    return test and f"if {test}"


def takes_part(spread: Spread, team: int) -> str:
    return f"lane < {spread.size}" if spread.size < team else ""


def is_inside(frame: Frame, axis: Axis, text: str, step: int) -> str:
    """The test that a position needs, if all are visited in rounds of `step`."""
    divides = axis.static is not None and axis.static % step == 0
    return "" if divides else f"{text} < {frame.length(axis)}"


@contextmanager
def strided(frame: Frame, axis: Axis, first: str, step: int) -> Iterator[Position]:
    """The positions from `first`, which is less than `step`."""
    code, length = frame.code, frame.length(axis)
    if axis.limit is not None and axis.limit <= step:
        name = first if first.isalnum() else code.let(axis.name, first)
        header = "" if axis.static == step else f"if {name} < {length}"
    else:
        name = code.name(axis.name)
        header = f"for (var {name} = {first}; {name} < {length}; {name} += {step})"
    with code.block(header):
        yield Position(name, code.depth)


@contextmanager
def rounds(frame: Frame, axis: Axis, step: int) -> Iterator[str]:
    """The multiples of `step` along an axis. The whole team goes through each, for barriers."""
    if axis.limit is not None and axis.limit <= step and (step > 1 or axis.static):
        yield "0"
        return
    name = frame.code.name(f"{axis.name} first")
    with frame.code.block(f"for (var {name} = 0; {name} < {frame.length(axis)}; {name} += {step})"):
        yield name


def copies(frame: Frame, at: At, unrolled: Sequence[Axis]) -> list[At]:
    """One for each element along the unrolled axes."""
    ranges = [[Position(str(n), frame.floor) for n in range(a.static or 0)] for a in unrolled]
    return [{**at, **dict(zip(unrolled, each, strict=True))} for each in itertools.product(*ranges)]


@contextmanager
def shares(frame: Frame, spread: Spread, axes: Iterable[Axis], team: int) -> Iterator[At]:
    """This invocation's positions along some of a spread's axes."""
    with ExitStack() as stack:
        yield {
            axis: stack.enter_context(
                strided(frame, axis, lane_along(spread, axis, team), spread.lanes[axis])
            )
            for axis in axes
        }


@contextmanager
def visit(frame: Frame, spread: Spread, team: int) -> Iterator[list[At]]:
    """Each element goes to one invocation. Yields those that it has in hand at once."""
    with frame.code.block(guard([takes_part(spread, team)])):
        floor, frame.floor = frame.floor, frame.code.depth
        with shares(frame, spread, spread.lanes, team) as at:
            yield copies(frame, at, spread.unrolled)
        frame.floor = floor
