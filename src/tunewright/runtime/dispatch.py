"""The base of jit functions and kernels: a callable that runs the first program that applies."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tunewright.runtime.execute import MISS, bind, run_bound
from tunewright.runtime.profiling import switch
from tunewright.runtime.program import Program
from tunewright.runtime.untraced import EXPOSED, hide, untraced

MAX_ENTRIES = 64
_MOST_SIGNATURES = 1024
_UNLIMITED = -1
_MOST_CALLS = 2**63 - 1


class Entry(NamedTuple):
    identity: object
    """It decides equality, so that removing an entry from a list is one step under the GIL."""
    head: NDArray[np.int64]
    """The calls left and the address of the plan, where native code can change and read them."""
    program: Program
    plans: dict[object, tuple[int, object]]
    """For no log and for a profile's, a plan's address and what it points to."""
    is_profiled: bool


class Dispatcher:
    """Subclasses define `_miss`, and must not define `__call__`.

    `__call__` is a slot of each instance. It starts as Python code, and becomes the native call
    once an installed program is used, so that a single call never pays for loading it.
    """

    __slots__ = ("__call__", "__dict__", "__state", "__weakref__")
    __call__: Callable[..., Any]
    __state: list[Any]
    _is_profiled = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        # Native code reads this list: the dispatcher, and its entries, most recent hit first.
        self.__state = [self, []]
        self.__call__ = self.__call_in_python
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts with no entries: their plans hold addresses that the original owns."""
        return vars(self)

    def _install(self, program: Program, calls: int | None = None) -> Callable[[], int]:
        """Try the program before all others. With `calls`, drop it after so many hits.

        What it gives tells how many of those calls have been made.
        """
        allowed = _UNLIMITED if calls is None else min(calls, _MOST_CALLS)
        head = np.array([allowed, 0], np.int64)
        if calls is None or calls > 0:
            entries = self.__state[1]
            entries.insert(0, Entry(object(), head, program, {}, self._is_profiled))
            del entries[MAX_ENTRIES:]
        return lambda: allowed - int(head[0])

    def _uninstall_all(self) -> None:
        # A call that is under way keeps the old list, and so cannot bring an entry back.
        self.__state[1] = []

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serve a call that has keywords, or that no installed program applies to.

        Rarely, while another thread reorders the entries, a program that applies is passed over.
        """
        raise NotImplementedError

    def _leaves(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Hashable, Sequence[Any]]:
        """A call's structure and flat arguments. The structure is None if they are as given."""
        raise NotImplementedError

    def _program(
        self, structure: Hashable, leaves: Sequence[Any], device: str | None = None
    ) -> Program | None:
        """What does all of such a call's work in launches, for a caller that runs them later.

        It runs nothing, and no array's values decide it. A wrong call raises. None if the call
        needs Python.
        """
        raise NotImplementedError

    @untraced
    def __call_in_python(self, /, *args: Any, **kwargs: Any) -> Any:
        if EXPOSED and "torch" in sys.modules:
            hide()
            return self(*args, **kwargs)
        entries = self.__state[1]
        for entry in () if kwargs else tuple(entries):
            program, result = entry.program, MISS
            if (quick_call := program.quick_call) and (program.delegate or not switch.log):
                self._go_native()
                result = quick_call(args)
            elif (values := bind(program, args)) is not None:
                self._go_native()
                result = run_bound(program, values)
            if result is not MISS:
                _record_hit(entries, entry)
                return result
        return self._miss(*args, **kwargs)

    def _go_native(self) -> None:
        if native_call := _native_call():
            self.__call__ = native_call(self.__state) or self.__call__


@cache
def _native_call() -> Callable[[list[Any]], Callable[..., Any] | None] | None:
    """None without LLVM, which a GPU can do without."""
    try:
        from tunewright.runtime.native_call import native_call
    except ImportError:
        return None
    return native_call


class LeafDispatcher(Dispatcher):
    """Serves calls whose arguments have first been taken apart or converted."""

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        return MISS


def make_room(table: dict[Hashable, Any]) -> None:
    """Keeps a table of signatures bounded, by dropping the oldest."""
    if len(table) >= _MOST_SIGNATURES:
        for oldest in list(table)[: _MOST_SIGNATURES // 4]:
            table.pop(oldest, None)


def _record_hit(entries: list[Entry], entry: Entry) -> None:
    if entry.head[0] == _UNLIMITED and entries[:1] == [entry]:
        return
    with suppress(ValueError):  # It has been dropped meanwhile.
        entries.remove(entry)
        if entry.head[0] > 0:
            entry.head[0] -= 1
        if entry.head[0]:
            entries.insert(0, entry)
