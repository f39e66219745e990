"""The records that pass between the runtime and a back end."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tunewright.ir.nodes import Definition

AddressType = Literal["int32", "int64"]
ExecutionMode = Literal["checked", "unchecked", "validate"]
Boundedness = Literal["memory-bound", "balanced", "compute-bound"]
Payload: TypeAlias = "str | bytes | array[int] | Definition"
"""Text, bytes or 32-bit words. Only the interpreter's is a definition, which is never stored."""


class Geometry(NamedTuple):
    tile: tuple[int, ...]
    """A size for each loop dimension that the kernel leaves open."""
    threads: int

    def __str__(self) -> str:
        return f"tile={'x'.join(map(str, self.tile)) or 'whole'} threads={self.threads}"


class Options(NamedTuple):
    """How to compile a kernel. Only the back end knows what its knobs mean."""

    geometry: Geometry
    knobs: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class LaunchCandidate:
    """One way to run a kernel, with the cost model's estimates."""

    options: Options
    score: float
    """The estimated time in nanoseconds. Lower is better."""
    bytes_per_group: int
    ops_per_group: int
    boundedness: Boundedness
    only_alone: bool = False
    """Its threads spin on after it ends, and would take the cores from a plan's next kernel."""

    @property
    def geometry(self) -> Geometry:
        return self.options.geometry

    @property
    def name(self) -> str:
        return " ".join([str(self.geometry), *(f"{k}={v}" for k, v in self.options.knobs)])


class Planning(NamedTuple):
    """The sizes by which a function is cut into kernels. The defaults are for CPUs."""

    small_work: int = 1 << 14
    """Elements that one group handles in less time than it takes to share them out."""
    row_bytes: int = 512 << 10
    """The most that a tile may hold whole of its rows."""
    shared_operand_bytes: int = 512 << 10
    """The largest operand of a product that every tile of rows may read whole."""
    fewest_rows: int = 8
    """With fewer, a row pipeline leaves the device idle."""
    triangle_tile: tuple[int, int] | None = None
    """The rows and columns in a symmetric product's tiles. None computes both of its halves."""
    threads: int = 1
    """How many share a kernel's tiles."""
    worth_sharing: int = 1 << 16
    """Terms in all, below which a reduction is not cut in chunks."""
    fewest_results: int = 16
    """A reduction along rows is cut in chunks if it has fewer results."""
    chunks: int = 32
    """How many to aim for."""
    scalar_scan_cost: int = 24
    """Up to this many instructions an element, a long scan is fastest one element at a time."""
    scalar_fold_cost: int = 24
    """Likewise for a fold along rows, of which a few then run side by side."""
    scans_in_order: bool = True
    """Otherwise a long scan is cut into runs."""


GPU_PLANNING = Planning(
    row_bytes=128 << 10,
    shared_operand_bytes=16 << 20,
    fewest_rows=4,
    fewest_results=128,
    chunks=1024,
    scalar_scan_cost=0,
    scalar_fold_cost=0,
    scans_in_order=False,
)
"""A row must fit a group's registers, a shared operand only the cache that all groups have. A
launch costs more than a few idle processors do, but a long reduction needs hundreds of groups."""


class CompileRequest(NamedTuple):
    id: str
    definition: Definition
    options: Options
    mode: ExecutionMode
    address_type: AddressType

    def result(
        self, entrypoint: str, language: str, source: str, ir: str, payload: Payload
    ) -> CompiledKernel:
        geometry, name = self.options.geometry, self.definition.name
        return CompiledKernel(
            self.id, name, entrypoint, language, geometry, self.address_type, source, ir, payload
        )


@dataclass(frozen=True)
class CompiledKernel:
    id: str
    debug_name: str
    entrypoint: str
    language: str
    geometry: Geometry
    address_type: AddressType
    source: str = field(repr=False)
    ir: str = field(repr=False)
    """The kernel IR after the back end's passes."""
    payload: Payload = field(repr=False)
    """What the back end loads."""
