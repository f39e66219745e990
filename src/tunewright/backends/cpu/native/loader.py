"""Compiles routines once, keeps their code in the store, and links it into this process."""

from __future__ import annotations

import ctypes
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tunewright.backends.cpu.llvm.locking import lock
from tunewright.backends.cpu.native.linker import link, link_with_llvm
from tunewright.support import system
from tunewright.support.digest import digest, own_source

if TYPE_CHECKING:
    from tunewright.backends.cpu.targets import Target

T = TypeVar("T")
Routine = Callable[..., Any]

_offered: dict[bytes, bytes] = {}


class MissingSymbolError(Exception):
    """This system lacks a C function that the routines call."""


def load_routines(
    exports: Sequence[Routine],
    supplied: Mapping[str, int],
    *,
    quick: bool = False,
    sources: Sequence[Path] = (),
) -> dict[Routine, int]:
    """The address of each function. `supplied` gives the words `c.name` that are not C symbols.

    All that they are made from must be in `routines/` or among the `sources`, whose text is part
    of the key in the store.
    """
    offered = _offered.get(_source_key(exports, quick, sources).encode())
    header, _, payload = (offered or _object_code(exports, quick, sources)).partition(b"\n")
    names = header.decode().split()
    words = [supplied[name] if name in supplied else _symbol(name) for name in names]
    code = keep_forever(link(payload) if offered else link_with_llvm(payload))
    table = array("q", words).tobytes()
    ctypes.memmove(code.address("imports"), table, len(table))
    return {function: code.address(function.__name__) for function in exports}


def packed_routines(exports: Sequence[Routine], quick: bool, target: Target) -> bytes:
    """Their code in the form that `offer_routines` takes, in any process."""
    key = _source_key(exports, quick, ())
    return key.encode() + b"\n" + _object_code(exports, quick, (), target)


def offer_routines(packed: bytes) -> None:
    """Spares a compilation if they were made from this very source. Otherwise they lie unused."""
    key, _, code = packed.partition(b"\n")
    _offered.setdefault(key, code)


def is_offered(exports: Sequence[Routine], *, quick: bool) -> bool:
    return _source_key(exports, quick, ()).encode() in _offered


def keep_forever(value: T) -> T:
    """Native code may use it even while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def once(make: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but threads that arrive together share one result."""
    made: list[T] = []

    @wraps(make)
    def get() -> T:
        if not made:
            # A fork waits for this lock, so no child inherits a half-made result.
            with lock:
                if not made:
                    made.append(make())
        return made[0]

    return get


def function_address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _symbol(name: str) -> int:
    if not (address := system.c_symbol(name)):
        raise MissingSymbolError(name)
    return address


def _source_key(exports: Sequence[Routine], quick: bool, sources: Sequence[Path]) -> str:
    names = [f"{function.__module__}.{function.__name__}" for function in exports]
    return digest(_source_digest(), *(path.read_bytes() for path in sources), str(quick), *names)


def _object_code(
    exports: Sequence[Routine], quick: bool, sources: Sequence[Path], target: Target | None = None
) -> bytes:
    """The names of the imports on one line, and then the object file."""
    try:
        from tunewright.backends.cpu.llvm import toolchain
    except ImportError:  # GPUs and artifacts can do without.
        raise MissingSymbolError("LLVM") from None
    from tunewright.backends.cpu.targets import host_target
    from tunewright.support.store import open_store

    target = target or host_target()
    versions = (toolchain.version(), sys.version, np.__version__)
    key = digest(_source_key(exports, quick, sources), *versions, target.triple, str(target))
    store = open_store("runtime")
    code = store.get(key)
    if code is None:
        from tunewright.backends.cpu.native.translate import translate

        text, imports = translate(exports, target.architecture)
        payload = toolchain.compile_object(text, target, quick=quick)
        code = " ".join(imports).encode() + b"\n" + payload
        store.put(key, code)
    return code


@cache
def _source_digest() -> str:
    return digest(*own_source("backends/cpu/native"), *own_source("backends/cpu/llvm"))
