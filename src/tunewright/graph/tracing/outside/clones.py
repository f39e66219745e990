"""Copies of the user's functions that read globals, closures and defaults through `capture`."""

from __future__ import annotations

import builtins
import sys
from types import CellType, FunctionType
from typing import Any

from tunewright.graph.tracing.cutting.loops import starts_whole_loop, watched_range
from tunewright.graph.tracing.outside.capture import capture, read_item, remember, watch
from tunewright.graph.tracing.outside.effects import inspect_code
from tunewright.graph.tracing.recording import USER_FRAME, current, refuse
from tunewright.support.watch import ABSENT, CellWatch


class _Globals(dict[str, Any]):
    """Holds none of the user's names, so that each read reaches `__missing__`."""

    def __init__(self, function: Any) -> None:
        self._scopes = (function.__globals__, function.__builtins__)
        self[USER_FRAME] = True
        self["__builtins__"] = {"__import__": self._import}

    def __missing__(self, name: str) -> Any:
        # A handler names its exception. Whether NumPy would have got there is unknown.
        if sys.exception() is not current().outer_exception:
            refuse("handling an exception is not compiled")
        for scope in self._scopes:
            if (value := read_item(scope, name)) is not ABSENT:
                if value is range and not current().cutter:
                    frame = sys._getframe(1)
                    if starts_whole_loop(frame.f_code, frame.f_lasti):
                        return watched_range
                return capture(value, name)
        raise NameError(f"name {name!r} is not defined")

    def _import(self, name: str, _: Any, __: Any, names: Any = (), level: int = 0) -> Any:
        module = builtins.__import__(name, self._scopes[0], None, names, level)
        return capture(module, module.__name__)


def clone(function: Any) -> FunctionType:
    recording, code = current(), function.__code__
    defaults, keyword_defaults = function.__defaults__, function.__kwdefaults__
    # The outermost function is spared a Python call on each warm call, if it has no defaults.
    if defaults or keyword_defaults or function is not recording.function:
        watch(
            function,
            "definition",
            lambda: (
                function.__code__ is code
                and function.__defaults__ is defaults
                and function.__kwdefaults__ is keyword_defaults
            ),
        )
    findings = inspect_code(code, code.co_filename)
    if findings.refusal:
        refuse(*findings.refusal)
    if findings.compares_identity and recording.replaced_types:
        refuse(f"{function.__name__} uses `is`, which is not compiled beside NumPy's scalar types")
    recording.compares_identity |= findings.compares_identity

    names = code.co_varnames[code.co_argcount - len(defaults or ()) : code.co_argcount]
    copy = FunctionType(
        code,
        _Globals(function),
        function.__name__,
        tuple(map(capture, defaults or (), names)),
        tuple(map(_cell, function.__closure__ or (), code.co_freevars)),
    )
    copy.__kwdefaults__ = {
        name: capture(read_item(keyword_defaults, name), name) for name in keyword_defaults or ()
    }
    return copy


def _cell(cell: CellType, name: str) -> Any:
    recording = current()
    if id(cell) in recording.stand_ins:
        return recording.stand_ins[id(cell)][1]
    try:
        value = cell.cell_contents
    except ValueError:
        refuse(f"{name} has no value yet")
    recording.watches[id(cell)] = CellWatch(cell, value)
    seen = capture(value, name)
    copy = CellType(seen)
    recording.copies[id(copy)] = (CellWatch(copy, seen).holds, name)
    return remember(cell, copy)
