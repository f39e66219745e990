"""A kernel as the runtime knows it, and the ids under which its code is kept."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property

from tunewright.backends.protocol import Backend
from tunewright.backends.records import AddressType, CompileRequest, ExecutionMode, Options
from tunewright.ir.nodes import Definition, Store, Value, walk
from tunewright.ir.printer import print_definition
from tunewright.support.digest import digest, own_source

INT32_LIMIT = 2**31 - 2**16
"""Offsets below this are safe in 32 bits, even in a vector's lanes past the end."""

_HINT = r"\bhint (\d+)"


@dataclass(frozen=True, eq=False)
class Kernel:
    definition: Definition
    address_type: AddressType
    mode: ExecutionMode = "unchecked"

    @property
    def name(self) -> str:
        return self.definition.name

    @cached_property
    def id(self) -> str:
        """Equal for kernels that differ in names alone."""
        return digest(print_definition(self.definition, names=False), self.address_type, self.mode)

    @cached_property
    def summary(self) -> str:
        """What it does, in a line. Kernels with one id have one summary."""
        statements = walk(self.definition.body)
        ops = Counter(
            s.op if isinstance(s, Value) else type(s).__name__.lower() for s in statements
        )
        return ", ".join(f"{n} {op}" for op, n in ops.items())

    @cached_property
    def stores(self) -> tuple[int, ...]:
        """The positions of the parameters that it writes."""
        written = {s.array for s in walk(self.definition.body) if isinstance(s, Store)}
        return tuple(n for n, each in enumerate(self.definition.parameters) if each in written)

    @property
    def family(self) -> tuple[str, tuple[int, ...]]:
        """An id for the kernels that differ from it in their size classes alone, and its own."""
        parts = re.split(_HINT, print_definition(self.definition, names=False))
        return digest(*parts[::2], self.mode), tuple(map(int, parts[1::2]))

    def request(self, backend: Backend, options: Options) -> CompileRequest:
        # The thread count is an argument of the launch, and changes no code.
        choices = repr((options.geometry.tile, options.knobs))
        code_id = digest(self.id, choices, backend.identity(), compiler_id(backend))
        return CompileRequest(code_id, self.definition, options, self.mode, self.address_type)


def compiler_id(backend: Backend) -> str:
    """A hash of the source of everything that lies between a definition and the back end's code."""
    return _source_hash(type(backend).__module__)


@cache
def _source_hash(backend_module: str) -> str:
    own = backend_module.split(".")[-2:-1]

    def is_another(folder: str, names: list[str]) -> bool:
        """Back ends do not know each other."""
        return "backend.py" in names and folder not in own

    return digest(*own_source("ir"), *own_source("backends", skips=is_another))
