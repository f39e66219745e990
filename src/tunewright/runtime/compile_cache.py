"""Compiles each kernel once: code is looked for in memory, then on disk.

A stored entry is one line of JSON, followed by the payload: bytes, UTF-8 text or little-endian
words. Its key is the id of the code and the version of this format.
"""

from __future__ import annotations

import json
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import numpy as np

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import (
    CompiledKernel,
    CompileRequest,
    Geometry,
    LaunchCandidate,
    Options,
    Payload,
)
from tunewright.runtime.kernel import Kernel, compiler_id
from tunewright.support.counters import count
from tunewright.support.digest import digest
from tunewright.support.errors import CompileError, DeviceError
from tunewright.support.log import log_compilation
from tunewright.support.memo import Memo
from tunewright.support.store import open_store

_SECTION = "kernels"
_FORMAT = 2

_loaded: Memo[tuple[str, int], LoadedKernel] = Memo(512)
_candidates: Memo[tuple[Backend, str], Sequence[LaunchCandidate]] = Memo(512)
_origins: WeakKeyDictionary[LoadedKernel, tuple[Kernel, Options]] = WeakKeyDictionary()


def candidates_for(kernel: Kernel, backend: Backend) -> Sequence[LaunchCandidate]:
    return _candidates.get((backend, kernel.id), lambda: _ranked(kernel, backend))


def _ranked(kernel: Kernel, backend: Backend) -> Sequence[LaunchCandidate]:
    """Ranking takes about as long as compiling, so it is stored too."""
    store = open_store(_SECTION)
    key = digest(
        "candidates", kernel.id, repr(backend), backend.description(), compiler_id(backend)
    )
    if (stored := store.get(key)) is not None:
        return [
            LaunchCandidate(
                Options(Geometry(tuple(tile), threads), tuple(map(tuple, knobs))), *rest
            )
            for ((tile, threads), knobs), *rest in json.loads(stored)
        ]
    candidates = backend.candidates(kernel.definition)
    store.put(key, json.dumps([list(vars(each).values()) for each in candidates]).encode())
    return candidates


def load_kernel(kernel: Kernel, backend: Backend, options: Options) -> LoadedKernel:
    request = kernel.request(backend, options)

    def load() -> LoadedKernel:
        compiled = _compiled(request, backend)
        with _failing_clearly("loading", request):
            loaded = backend.load(compiled)
        if backend.memory() is not None:
            _origins[loaded] = kernel, options
        return loaded

    return _loaded.get((request.id, id(backend.memory())), load)


def origin_of(loaded: LoadedKernel) -> tuple[Kernel, Options] | None:
    """What a GPU's kernel was compiled from."""
    return _origins.get(loaded)


def compile_kernel(kernel: Kernel, backend: Backend, options: Options) -> CompiledKernel:
    return _compiled(kernel.request(backend, options), backend)


@contextmanager
def _failing_clearly(doing: str, request: CompileRequest) -> Iterator[None]:
    try:
        yield
    except (CompileError, DeviceError):
        raise
    except Exception as problem:
        cause = f"{type(problem).__name__}: {problem}".splitlines()[0]
        raise CompileError(
            f"{doing} the kernel {request.definition.name} failed with {cause}"
        ) from problem


def _compiled(request: CompileRequest, backend: Backend) -> CompiledKernel:
    store, key = open_store(_SECTION), f"{request.id}-{_FORMAT}"
    if (stored := store.get(key)) is not None:
        count("cache_hits")
        header, _, payload = stored.partition(b"\n")
        fields = json.loads(header)
        return request.result(payload=_decoded(fields.pop("kind"), payload), **fields)
    started = time.perf_counter()
    with _failing_clearly("compiling", request):
        compiled = backend.compile(request)
    seconds = time.perf_counter() - started
    count("compiles")
    log_compilation(
        compiled.debug_name, compiled.id, compiled.language, lambda: compiled.source, seconds
    )
    if encoded := encoded_payload(compiled.payload):
        kind, payload = encoded
        fields = {n: getattr(compiled, n) for n in ("entrypoint", "language", "source", "ir")}
        store.put(key, json.dumps({**fields, "kind": kind}).encode() + b"\n" + payload)
    return compiled


def encoded_payload(payload: Payload) -> tuple[str, bytes] | None:
    if isinstance(payload, str):
        return "text", payload.encode("utf-8", "surrogatepass")
    if isinstance(payload, array):
        return "words", np.asarray(payload, "<u4").tobytes()
    return ("bytes", payload) if isinstance(payload, bytes) else None


def _decoded(kind: str, stored: bytes) -> Payload:
    if kind == "text":
        return stored.decode("utf-8", "surrogatepass")
    return array("I", np.frombuffer(stored, "<u4").tolist()) if kind == "words" else stored
