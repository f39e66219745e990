"""Compiles each kernel once: code is looked for in memory, then on disk.

A stored entry is one line of JSON, followed by the payload. Its key is the id of the code and
the version of this format.
"""

from __future__ import annotations

import json
import time
from collections.abc import Sequence

from tunewright.backends.protocol import Backend, LoadedKernel
from tunewright.backends.records import CompiledKernel, CompileRequest, LaunchCandidate, Options
from tunewright.runtime.kernel import Kernel
from tunewright.support.counters import count
from tunewright.support.log import log_compilation
from tunewright.support.memo import Memo
from tunewright.support.store import open_store

_SECTION = "kernels"
_FORMAT = 1

_loaded: Memo[str, LoadedKernel] = Memo(512)
_candidates: Memo[tuple[Backend, str], Sequence[LaunchCandidate]] = Memo(512)


def candidates_for(kernel: Kernel, backend: Backend) -> Sequence[LaunchCandidate]:
    return _candidates.get((backend, kernel.id), lambda: backend.candidates(kernel.definition))


def load_kernel(kernel: Kernel, backend: Backend, options: Options) -> LoadedKernel:
    request = kernel.request(backend, options)
    return _loaded.get(request.id, lambda: backend.load(_compiled(request, backend)))


def compile_kernel(kernel: Kernel, backend: Backend, options: Options) -> CompiledKernel:
    return _compiled(kernel.request(backend, options), backend)


def _compiled(request: CompileRequest, backend: Backend) -> CompiledKernel:
    store, key = open_store(_SECTION), f"{request.id}-{_FORMAT}"
    if (stored := store.get(key)) is not None:
        count("cache_hits")
        header, _, payload = stored.partition(b"\n")
        return request.result(**json.loads(header), payload=payload)
    started = time.perf_counter()
    compiled = backend.compile(request)
    seconds = time.perf_counter() - started
    count("compiles")
    log_compilation(
        compiled.debug_name, compiled.id, compiled.language, lambda: compiled.source, seconds
    )
    if isinstance(compiled.payload, bytes):
        fields = {n: getattr(compiled, n) for n in ("entrypoint", "language", "source", "ir")}
        store.put(key, json.dumps(fields).encode() + b"\n" + compiled.payload)
    return compiled
