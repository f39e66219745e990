"""Takes a kernel's scans a strip at a time, so that no whole line of them is held in between.

A strip starts from the last element of the one before, which keeps NumPy's order of additions.
"""

from __future__ import annotations

from collections.abc import Sequence

from tunewright.graph.planning.fusing.domain import Domain
from tunewright.graph.planning.fusing.groups import Group, Member
from tunewright.graph.planning.fusing.indexing import Dim, current, dims_in, leaves_of
from tunewright.ir.builder import Builder
from tunewright.ir.nodes import Axis, Carry, Value
from tunewright.ir.ops import REDUCTIONS

_STRIP = 2048


def scanned_dim(scan: Member) -> Dim:
    along: int = scan.node.attribute[1]
    ((dim, _),) = current(scan.position)[along].terms
    return dim


def strips_of(group: Group, domain: Domain) -> tuple[Dim, int] | None:
    """The variable to take in strips, if any, and their length."""
    scanned = {scanned_dim(member) for member in group.members if member.node.op == "scan"}
    if not scanned:
        return None
    reduced = leaves_of(dim for member in group.members for dim in member.over if dim)
    dims = domain.remaining(group.dims)
    for dim in dims:
        if dim not in scanned or dim in reduced or domain.is_static(dim):
            continue
        if not all(dim in dims_in(output.position) for output in group.outputs):
            continue  # An output may replace what it is made from, and so is written only once.
        if dim is not dims[-1]:
            return dim, 1  # Row after row, in vectors across.
        if domain.hint(dim) > 4 * _STRIP:
            return dim, 1 if len(dims) == 1 and group.scans_by_elements else _STRIP
    return None


def carried_dims(scan: Member) -> set[Dim]:
    return dims_in(scan.position) - {scanned_dim(scan)}


def start_carry(build: Builder, scan: Member, axes: Sequence[Axis]) -> Carry:
    name, dtype = scan.node.attribute[0], scan.node.dtype
    identity = -0.0 if name == "add" else REDUCTIONS[name].identity(dtype)
    return build.carry(build.broadcast(build.constant(identity, dtype), axes))


def continued(build: Builder, name: str, terms: Value, carry: Carry, strip: Axis | None) -> Value:
    """The scan within one strip, or one step if there is no axis. It sets what is carried on."""
    joined = build.pointwise(name, carry.current, terms)
    if strip is None:
        carry.following = joined
        return joined
    place = build.iota(strip)
    first = build.pointwise("equal", place, 0)
    totals = build.scan(name, build.pointwise("where", first, joined, terms), strip)
    last = build.pointwise("equal", place, build.pointwise("subtract", strip.length, 1))
    pick = "maximum" if terms.dtype.kind == "f" else "bitwise_or"
    nothing = build.constant(REDUCTIONS[pick].identity(terms.dtype), terms.dtype)
    carry.following = build.reduce(pick, build.pointwise("where", last, totals, nothing), [strip])
    return totals
