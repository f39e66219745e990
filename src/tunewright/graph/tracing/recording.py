"""The state of the trace in progress, and the way to give it up."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tunewright.graph.kernel_calls import KernelNode
from tunewright.graph.nodes import Node
from tunewright.graph.tracing.outside.effects import is_in_try
from tunewright.runtime.signature import Guard
from tunewright.support.location import Location
from tunewright.support.watch import CallWatch, ContextWatch, Watch

if TYPE_CHECKING:
    from tunewright.graph.tracing.cutting.cuts import Cutter
    from tunewright.graph.tracing.stand_ins.tape import Tape

MAX_STEPS = 150_000
"""The most nodes, scalar operations and captured items that one trace may record."""

_FREE_ELEMENT_STEPS, _LONG_TRACE = 600, 2_000
_STEPS_BETWEEN_LOOKS = 200
_QUIET = frozenset({"ignore", "warn"})

ERROR_STATE = getattr(importlib.import_module("numpy._core.umath"), "_extobj_contextvar", None)
"""It holds one object for as long as `np.errstate` stays, and is far cheaper than `np.geterr`."""

USER_FRAME = "<traced>"
"""A key that only the globals of a function under trace have."""


class Unsupported(BaseException):
    """The call cannot be compiled. It is no `Exception`, so that users' handlers let it pass."""

    def __init__(self, reason: str, location: Location | None, segmentable: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.location = location
        self.segmentable = segmentable
        """It is no obstacle to a call that runs in segments, with values between them."""
        self.largest = 0
        """The most elements of any array that was met."""
        self.guards: tuple[Guard, ...] = ()
        self.watches: tuple[Watch, ...] = ()
        self.derive: Callable[..., object] | None = None
        """Gives None for leaves that would take another branch, and so might be compiled."""


class Recording:
    def __init__(
        self, function: object, tape: Tape, start: Location | None, *, traces_creation: bool
    ) -> None:
        self.function = function
        self.tape = tape
        self.start = start
        self.watches: dict[Hashable, Watch] = {}
        self.captured: dict[Node, tuple[NDArray[Any], str]] = {}
        """For each input that is no argument, its array and its name. Slots are given last."""
        self.stand_ins: dict[int, tuple[object, Any]] = {}
        """By the id of each value from outside: that value, and what the function sees of it."""
        self.copies: dict[int, tuple[Callable[[], bool], str]] = {}
        """By the id of each private copy of outside state: whether it is intact, and its name."""
        self.traces_creation = traces_creation
        """Whether `np.zeros` and its kin give tracers, which take no memory and may be written."""
        self.traced_creation = False
        self.constants: dict[int, Node] = {}
        """By the id of each array made from constants: the input that holds its latest copy."""
        self.clones: dict[object, Callable[..., Any]] = {}
        self.calls: list[KernelNode] = []
        self.compares_identity = False
        self.replaced_types = False
        self.outer_exception = sys.exception()
        self.refusal: Unsupported | None = None
        self.steps = 0
        self.is_too_long = False
        self.array_calls = self.element_calls = self.largest = 0
        """NumPy calls on arrays and on single elements, and the most elements that one gave."""
        self.next_look = _STEPS_BETWEEN_LOOKS
        """The count of steps at which `look` is due."""
        self.error_state: object = None
        self._locations: dict[tuple[int, int], tuple[Location, CodeType]] = {}
        self.arguments: list[Any] = []
        self.host_steps: dict[Node, str] = {}
        """Why each `host` node that stands for a call of the user's is not compiled."""
        self.fallible: list[Node] = []
        """The `host` nodes that may raise."""
        self.cutter: Cutter | None = None
        """Set if the call runs as it is traced, in segments."""

    def count_steps(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            self.refuse_as_too_long()

    def refuse_as_too_long(self) -> NoReturn:
        self.is_too_long = True
        reason = f"the function takes more than {MAX_STEPS:,} steps"
        refuse(reason, segmentable=self.array_calls > self.element_calls)

    def look(self) -> None:
        """Between NumPy calls, now and then: gives up on hopeless loops, and cuts long ones."""
        self.next_look = self.steps + _STEPS_BETWEEN_LOOKS
        elements, arrays = self.element_calls, self.array_calls
        allowed = arrays if elements + arrays > _LONG_TRACE else 4 * arrays
        if elements > _FREE_ELEMENT_STEPS + allowed:
            self.is_too_long = True
            refuse("a long Python loop over single elements is not compiled; see tw.kernel")
        if self.cutter:
            self.cutter.cut_if_long()

    def location(self) -> Location | None:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            if USER_FRAME in frame.f_globals:
                code = frame.f_code
                place = id(code), frame.f_lasti
                if place not in self._locations:  # The code is kept, so that its id stays its own.
                    self._locations[place] = Location(code.co_filename, frame.f_lineno), code
                return self._locations[place][0]
            frame = frame.f_back
        return self.start


ACTIVE: ContextVar[Recording] = ContextVar("recording")
current = ACTIVE.get


def user_frames() -> Iterator[FrameType]:
    """Those of the functions under trace, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if USER_FRAME in frame.f_globals:
            yield frame
        frame = frame.f_back


def catches_errors() -> bool:
    """Whether the function would see an error raised here. One raised at run time passes it by."""
    return any(is_in_try(frame.f_code, frame.f_lasti) for frame in user_frames())


def refuse(reason: str, location: Location | None = None, *, segmentable: bool = False) -> NoReturn:
    """Ends the trace. The first refusal stands even if something swallows it."""
    recording = current()
    if recording.refusal is None:
        recording.refusal = Unsupported(reason, location or recording.location(), segmentable)
    raise recording.refusal


def traps_float_errors() -> bool:
    return not _QUIET.issuperset(np.geterr().values())


def _is_quiet() -> bool:
    return not traps_float_errors()


STAYS_QUIET: Watch = (
    ContextWatch(ERROR_STATE, _is_quiet, [None]) if ERROR_STATE else CallWatch(_is_quiet)
)
"""Compiled code traps nothing, so it serves no caller whose `np.errstate` asks for that."""


def require_quiet_float_errors() -> None:
    if traps_float_errors():
        refuse("np.errstate asks for floating-point errors to be trapped")


def watch_float_errors() -> None:
    """Keeps a fallback that the caller's `np.errstate` causes from outliving that state."""
    if traps_float_errors():
        current().watches["errstate"] = CallWatch(traps_float_errors)
        require_quiet_float_errors()
