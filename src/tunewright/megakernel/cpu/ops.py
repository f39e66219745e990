"""Makes the user's ops and the built-in ones into what a slot holds."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tunewright.backends.arrays import address_of
from tunewright.backends.cpu.native.loader import function_address, keep_forever
from tunewright.backends.cpu.native.subset import FIELDS, WORD
from tunewright.megakernel.built_ins import Operands
from tunewright.megakernel.keywords import positional_names
from tunewright.megakernel.protocol import ARGUMENTS, RESULT, SUCCESS
from tunewright.runtime.dispatch import MAX_ENTRIES, Dispatcher, make_room
from tunewright.runtime.encode import Memory, encode
from tunewright.support.errors import DeviceError

_RAISED = 1


class UserOp:
    """Its entries are the plans that `routines/calls.py` tries, for each structure of call."""

    def __init__(self, function: Dispatcher, workers: int) -> None:
        self.function, self._workers = function, workers
        self.parameters = positional_names(function)
        self.is_plain = True
        """Whether every value so far was ready when its task was published."""
        self.entries: list[Any] = []
        self._by_structure: dict[Hashable, list[Any]] = {}

    def entries_for(self, structure: Hashable) -> list[Any]:
        if structure is None:
            return self.entries
        make_room(self._by_structure)
        return self._by_structure.setdefault(structure, [])

    def learn(self, structure: Hashable, leaves: Sequence[Any]) -> bool:
        """Adds an entry for such calls. False if they need Python. A wrong call raises."""
        program = self.function._program(structure, leaves)
        if program is None or program.delegate or not program.is_on_host:
            return False
        if any(launch.kernel.native_entry is None for launch in program.launches):
            return False
        launches = (e._replace(threads=min(e.threads, self._workers)) for e in program.launches)
        memory = Memory()
        plan = encode(replace(program, launches=tuple(launches)), memory)
        if ctypes.c_int64.from_address(plan + WORD * FIELDS["interpret"]).value:
            return False
        self.is_plain &= program.finish is None
        entries = self.entries_for(structure)
        entries.insert(0, (np.array([plan], np.int64), memory))
        del entries[MAX_ENTRIES:]
        return True


class PythonCalls:
    """Calls that a worker makes with the GIL, once their dependencies are done.

    It holds their outcomes, and not their arguments, which a ticket must not keep alive.
    """

    def __init__(self) -> None:
        self.outcomes: dict[int, Any] = {}

    def task(self, key: int, call: Callable[[], Any]) -> tuple[tuple[int, int], object]:
        """A slot's arguments, and what must be kept alive. The key, above 0, becomes its result."""
        kept = self.outcomes, key, call
        return (_RUN_IN_PYTHON, id(kept)), kept

    def decode(self, code: int, key: int) -> Any:
        if code == SUCCESS:
            return self.outcomes[key]
        raise self.outcomes[key]


def _run_in_python(words: Any, slot: int) -> int:
    outcomes, key, call = ctypes.cast(words[1], ctypes.py_object).value
    words[RESULT - ARGUMENTS] = key
    try:
        outcomes[key] = call()
    except BaseException as error:
        outcomes[key] = error
        return _RAISED
    return SUCCESS


_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), ctypes.c_int64)
_RUN_IN_PYTHON = function_address(keep_forever(_Callback(_run_in_python)))


def built_in_words(operands: Operands) -> tuple[int, ...]:
    """A heap is all of memory, so a place is an address in units of the width."""
    array, offset, value, expected, source = operands[:5]
    if array is None:
        return ()
    if not isinstance(array, np.ndarray) or not isinstance(source, np.ndarray | None):
        raise DeviceError("a megakernel on the CPU cannot reach an array that is on a device")
    if source is not None:
        return 1, address_of(array), address_of(source), array.nbytes
    return array.itemsize, (address_of(array) + offset) // array.itemsize, value, expected
