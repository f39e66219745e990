"""A group of nodes that will run as one kernel, and what it can take in without losing speed.

A group starts with every dimension of its output parallel. To compute a value that is shared along
some of them only once, it gives those up: each tile then spans them whole. That makes a row
pipeline of a softmax, and an epilogue of what follows a matrix product.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tunewright.backends.records import Planning
from tunewright.graph.nodes import FOLDS, VIEWS, Node
from tunewright.graph.planning.fusing.indexing import (
    Dim,
    Index,
    Lookup,
    covers,
    current,
    dims_in,
    leaves_of,
    through_view,
    variable,
    volume,
)
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.writing.scatters import SCATTERS, scatter_dims, scattered
from tunewright.ir.ops import POINTWISE
from tunewright.runtime.size_classes import SHORT

_MOST_INSTRUCTIONS = 1200
"""LLVM's time grows faster than a function's length."""
_THIN = 256
_FEWEST_THIN_ROWS = 16
_FAR_LARGER = 8


class Product(NamedTuple):
    """For each operand of a matrix product, the dimensions that it alone brings, and its bytes."""

    sides: tuple[tuple[set[Dim], int], ...]
    batch: set[Dim]
    terms: int


class Member(NamedTuple):
    node: Node
    position: Index
    over: tuple[Dim | None, ...] = ()
    """A reduction's variables, for each dimension that it drops, or a fold's, for each operand.

    None is a length of one.
    """
    lookups: tuple[Lookup, ...] = ()
    """A gather's or a scatter's, for each of its indices."""


class Group:
    def __init__(self, root: Node, layouts: Layouts, sizes: Planning) -> None:
        self._layouts, self._sizes = layouts, sizes
        dims = [Dim(length, parallel=True) if length > 1 else None for length in root.shape]
        self.chunked: tuple[Dim, int] | None = None
        """For a partial reduction: the dimension that is cut, and the chunks' length."""
        if root.op == "partial":
            _, _, cut, rows = root.attribute
            dim = dims[0] = Dim(root.operands[0].shape[cut], parallel=True, divisible=False)
            self.chunked = dim, rows
        order = layouts.order(root)
        if root.op in SCATTERS:
            dims = scatter_dims(root)
            order = list(range(len(dims)))
        if root.op == "tables" and (cut_dim := dims[root.attribute[2]]):
            self.chunked = cut_dim, root.attribute[3]
        self.root = root
        self.index: Index = tuple(map(variable, dims))
        """Of the root, or of the value that it scatters."""
        self._dims = [each for d in order if (each := dims[d])]
        if root.op == "scan":
            self._run_along(root, self.index)
        self.is_serial = root.op in ("tables", "fold") or any(dim.in_order for dim in self._dims)
        self._lookups: dict[tuple[Node, Index, int], Lookup] = {}
        self._reduced: list[Dim] = []
        self.products: list[Product] = []
        self.outputs: list[Member] = []
        self.members: list[Member] = []
        """Users before their operands."""
        self.readers: set[Group] = set()
        self._instructions = 0.0
        self._work = volume(self._dims)

    @property
    def dims(self) -> list[Dim]:
        """The output's variables, outermost first."""
        return leaves_of(self._dims)

    @property
    def diagonal(self) -> dict[Dim, int]:
        """A triangle's rows and columns with their tiles' sizes, if tiles can be left out."""
        tile = self._sizes.triangle_tile
        if self.root.op != "triangle" or not tile:
            return {}
        row, column = (linear.terms[0][0] for linear in self.index[-2:])
        is_tiled = all(dim.parallel and not dim.parts for dim in (row, column))
        return {row: tile[0], column: tile[1]} if is_tiled else {}

    @property
    def fold_tiles(self) -> dict[Dim, int]:
        """The tile sizes that a fold fixes, for the variables that have not been cut."""
        if self.root.op != "fold":
            return {}
        from tunewright.graph.planning.rewriting.folds import tile_sizes

        sizes = tile_sizes(self.root, self._layouts, self._sizes)
        return {self.index[dimension].terms[0][0]: size for dimension, size in sizes.items()}

    @property
    def is_full(self) -> bool:
        return self._instructions >= _MOST_INSTRUCTIONS

    @property
    def runs_by_elements(self) -> bool:
        """Whether it takes one element at a time. A fold's many results fill a vector."""
        return self.is_serial and (self.root.op != "fold" or self.root.size <= SHORT)

    @property
    def scans_by_elements(self) -> bool:
        return self._instructions <= self._sizes.scalar_scan_cost

    def can_store(self, node: Node, index: Index) -> bool:
        """Whether the group comes by each of the node's elements, and in one tile only."""
        if self.is_serial or self.root.op == "triangle" or not covers(node, index):
            return False
        used = dims_in(index)
        if used == set(self.dims):
            return True
        held = volume(dim for dim in used if not dim.parallel) * node.dtype.itemsize
        shared = any(dim.parallel and dim not in used for dim in self.dims)
        return not (shared or self.products) and held <= self._sizes.row_bytes

    def places_for(self, node: Node) -> Iterator[Index]:
        """Where a node might be computed beside what the group does, reading what that reads."""
        root = self.root
        if root.op in SCATTERS or root.op in ("triangle", "fold"):
            return
        if "partial" in (node.op, root.op):
            if node.op == root.op and _cutting(node) == _cutting(root):
                yield current(self.index)
        elif node.shape == root.shape:
            yield current(self.index)
        if root.op not in ("reduce", "partial") or node.op == "partial" or self.products:
            return
        shape, terms = root.operands[0].shape, _term_index(self.members[0])
        if node.shape == shape and self.can_store(node, terms):
            yield terms
        elif node.op == "reduce" and node.operands[0].shape == shape and self.chunked:
            yield tuple(each for d, each in enumerate(terms) if d not in node.attribute[1])

    def narrow_for(self, node: Node, index: Index) -> bool:
        """Give up the parallel dimensions along which the node is shared, if that is worth it."""
        free = dims_in(index)
        if self.is_serial and node.op in ("reduce", "scan"):
            return False
        if node.op == "scan":
            along = index[node.attribute[1]]
            if not _is_whole_line(node, index):
                return False
            free -= dims_in([along])
        parallel = [dim for dim in self.dims if dim.parallel]
        dropped = [dim for dim in parallel if dim not in free]
        kept = [dim for dim in parallel if dim in free]
        products = [*self.products, *self._product(node, index)]
        if self.chunked and self.chunked[0] in dropped:
            return False
        if len(products) > len(self.products) and _is_cut_by_batches(products):
            return False
        # A thin operand is better read by every tile than the far larger product is stored.
        thin = _THIN if volume(kept) >= _FEWEST_THIN_ROWS else 0
        if products and not self.products and volume(kept) < _FAR_LARGER * products[0].terms:
            thin = 0
        work = max(self._work, _terms(node))
        if self._leaves_threads_idle(node, kept):
            return False
        if work > self._sizes.small_work:
            if any(
                size > self._sizes.shared_operand_bytes and not set(leaves_of(own)) & set(kept)
                for product in products
                for own, size in product.sides
                if volume(own) > 16 and min(volume(own), product.terms) > thin
            ):
                return False
            if volume(dropped) > SHORT and not self._makes_good_rows(node, kept, dropped):
                return False
        for dim in dropped:
            dim.parallel = False
        if node.op == "scan":
            self._run_along(node, index)
        return True

    def _leaves_threads_idle(self, node: Node, kept: list[Dim]) -> bool:
        """Whether much work would fall to a few tiles, that could be shared out if stored."""
        if node.op not in ("reduce", "scan") or _terms(node) < self._sizes.worth_sharing:
            return False
        tiles = -(-volume(kept) // (self.chunked[1] if self.chunked else 1))
        lines = node.size // node.shape[node.attribute[1]] if node.op == "scan" else node.size
        return tiles < min(self._sizes.fewest_rows, lines)

    def _run_along(self, scan: Node, index: Index) -> None:
        for dim in dims_in([index[scan.attribute[1]]]):
            dim.parallel = dim.divisible = False

    def _makes_good_rows(self, node: Node, kept: list[Dim], dropped: list[Dim]) -> bool:
        row_bytes = volume(self.dims) // volume(kept) * node.dtype.itemsize
        places = {dim: place for place, dim in enumerate(self.dims) if dim.extent > SHORT}
        outermost = min((places[dim] for dim in dropped if dim in places), default=len(self.dims))
        across = [dim for dim in kept if places.get(dim, -1) > outermost]
        # Rows that run across memory are read in shreds, unless a tile can hold whole slabs.
        slab_bytes = row_bytes * volume(across)
        rows = volume(kept) // volume(across)
        if self.chunked:
            slab_bytes, rows = row_bytes, volume(kept)
        return slab_bytes <= self._sizes.row_bytes and rows >= self._sizes.fewest_rows

    def _product(self, node: Node, index: Index) -> list[Product]:
        if node.op not in ("reduce", "partial") or not self._layouts.is_product(node):
            return []
        dropped = set(node.attribute[1])
        kept = [d for d in range(len(node.operands[0].shape)) if d not in dropped]
        linears = dict(zip(kept, index[len(index) - len(kept) :], strict=True))
        left, right = (self._layouts.varying(operand) - dropped for operand in node.operands)
        sides = tuple(
            (
                dims_in(linears[dimension] for dimension in own),
                self._layouts.distinct_elements(operand, own | dropped) * node.dtype.itemsize,
            )
            for operand, own in zip(node.operands, (left - right, right - left), strict=True)
        )
        batch = dims_in(linears[dimension] for dimension in left & right)
        return [Product(sides, batch, math.prod(node.operands[0].shape[d] for d in dropped))]

    def take(self, node: Node, index: Index) -> Member:
        over: list[Dim | None] = []
        if node.op in ("reduce", "partial"):
            self.products += self._product(node, index)
            self._work = max(self._work, _terms(node))
            for dimension in node.attribute[1]:
                if node.op == "partial" and self.chunked and dimension == node.attribute[2]:
                    over.append(self.chunked[0])
                else:
                    length = node.operands[0].shape[dimension]
                    over.append(self._reduced_dim(length, index, over) if length > 1 else None)
        elif node.op == "fold":
            self._work = max(self._work, _terms(node))
            over += [_in_order(terms.shape[node.attribute[1]]) for terms in node.operands]
        self._instructions += 1 + (
            POINTWISE[node.op].cost if node.op in POINTWISE else 20 * bool(over)
        )
        self.members.append(Member(node, index, tuple(over), self._looked_up(node, index)))
        return self.members[-1]

    def _looked_up(self, node: Node, index: Index) -> tuple[Lookup, ...]:
        if node.op == "gather":
            indices, extents = node.operands[1:], node.operands[0].shape
        elif node.op in SCATTERS:
            indices, extents = scattered(node)[1:], node.shape[node.op == "tables" :]
        else:
            return ()
        keys = [(n, index[: len(n.shape)], e) for n, e in zip(indices, extents, strict=False)]
        return tuple(self._lookups.setdefault(key, Lookup(*key)) for key in keys)

    def _reduced_dim(self, length: int, index: Index, taken: Sequence[Dim | None]) -> Dim:
        """Reusing a variable lets a reduction share its terms with whatever else runs along it."""
        busy = dims_in(index) | set(leaves_of(dim for dim in taken if dim))
        for dim in [*self._dims, *self._reduced]:
            leaves = leaves_of([dim])
            if dim.extent == length and not any(d.parallel or d in busy for d in leaves):
                return dim
        self._reduced.append(Dim(length, parallel=False))
        return self._reduced[-1]


def _is_cut_by_batches(products: Sequence[Product]) -> bool:
    """Whether the last is one large product, of which the others' tiles would take thin slices."""
    batches = {dim for product in products[:-1] for dim in leaves_of(product.batch)}
    return any(not batches.isdisjoint(leaves_of(own)) for own, _ in products[-1].sides)


def _in_order(length: int) -> Dim | None:
    dim = Dim(length, parallel=False, divisible=False)
    dim.in_order = True
    return dim if length > 1 else None


def _terms(node: Node) -> int:
    return node.operands[0].size if node.op in FOLDS else node.size


def _cutting(partial: Node) -> tuple[object, ...]:
    return partial.operands[0].shape, *partial.attribute[1:]


def _is_whole_line(scan: Node, index: Index) -> bool:
    """Whether one variable runs from start to end of the scanned dimension, and along no other."""
    along = scan.attribute[1]
    offset, terms = index[along]
    if offset or len(terms) != 1 or isinstance(dim := terms[0][0], Lookup):
        return False
    others = dims_in((*index[:along], *index[along + 1 :]))
    return terms[0][1] == 1 and dim.extent == scan.shape[along] and dim not in others


def operands_of(member: Member) -> list[tuple[Node, Index]]:
    """The elements that a member is computed from."""
    node, index = member.node, current(member.position)
    looked_up = [(lookup.node, current(lookup.index)) for lookup in member.lookups]
    if node.op == "gather":
        return [(node.operands[0], indexed_by(member)), *looked_up]
    if node.op in SCATTERS:
        return [(scattered(node)[0], index), *looked_up]
    if node.op == "fold":
        before, after = index[: node.attribute[1]], index[node.attribute[1] :]
        pairs = zip(node.operands, member.over, strict=True)
        return [(terms, (*before, variable(dim), *after)) for terms, dim in pairs]
    if node.op in ("reduce", "partial"):
        index = _term_index(member)
    elif node.op in VIEWS:
        viewed = through_view(node, index)
        assert viewed is not None
        index = viewed
    return [(operand, index) for operand in node.operands]


def indexed_by(member: Member) -> Index:
    """The index into a gather's source, or into a scatter's base."""
    taken = len(member.lookups[0].index) if member.lookups else 0
    return (*map(variable, member.lookups), *current(member.position)[taken:])


def _term_index(member: Member) -> Index:
    """The index into a reduction's operands."""
    dropped = dict(zip(member.node.attribute[1], member.over, strict=True))
    kept = iter(member.position[1:] if member.node.op == "partial" else member.position)
    rank = len(member.node.operands[0].shape)
    return current(tuple(variable(dropped[d]) if d in dropped else next(kept) for d in range(rank)))
