"""Turns emitted text into a Python module, without a file."""

from __future__ import annotations

import linecache
import weakref
from types import ModuleType

from tunewright.support.digest import digest


def module_from(source: str) -> ModuleType:
    # `triton.jit` reads functions back through `inspect`, which looks in the line cache.
    filename = f"<tunewright-{digest(source)[:16]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ModuleType("tunewright_kernels")
    weakref.finalize(module, linecache.cache.pop, filename, None)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module
