"""Cuts a long scan into runs that a GPU's groups take side by side.

Each run is scanned by itself, and joined to the scanned totals of the runs before it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tunewright.backends.records import Planning
from tunewright.graph.nodes import Node, Shape
from tunewright.graph.planning.layout import Layouts
from tunewright.graph.planning.ledger import Ledger
from tunewright.ir.dtypes import BOOL, INT64
from tunewright.ir.liberties import SCAN_IN_RUNS

_RUN_ALONG_ROWS, _RUN_ACROSS_ROWS = 4096, 64
"""A group scans along a row in a few steps, but takes a step for each row that it crosses."""
_FEWEST_RUNS, _GROUP_COLUMNS = 8, 512


def in_runs(scan: Node, layouts: Layouts, sizes: Planning, ledger: Ledger) -> Node:
    name, along = scan.attribute
    order = [d for d in layouts.order(*scan.operands) if scan.shape[d] > 1]
    if order != sorted(order) or not scan.size:
        return scan
    lines = scan.size // scan.shape[along]
    is_along_rows = order[-1] == along
    run = _RUN_ALONG_ROWS if is_along_rows else _RUN_ACROSS_ROWS
    groups = lines if is_along_rows else lines // _GROUP_COLUMNS
    pays = groups < sizes.fewest_results and scan.shape[along] >= _FEWEST_RUNS * run
    return _cut(scan, run) if pays and ledger.permits(SCAN_IN_RUNS, scan.dtype, name) else scan


def _cut(scan: Node, run: int) -> Node:
    (name, along), (terms,) = scan.attribute, scan.operands
    length, line = scan.shape[along], _Line(scan)
    runs = -(-length // run)
    if runs < _FEWEST_RUNS:
        return scan
    if length % run:  # The last run is filled up with terms that reach no result.
        terms = line.taken(terms, line.clamped(runs * run, 0, length - 1))
    cut = line.reshaped(terms, runs, run)
    totals = line.make("reduce", cut, middle=(runs,), attribute=(name, (along + 1,)))
    ends = _cut(replace(totals, op="scan", operands=(totals,), attribute=scan.attribute), run)
    before = line.reshaped(line.taken(ends, line.clamped(runs, -1, runs - 1)), runs, 1)
    own = replace(cut, op="scan", operands=(cut,), attribute=(name, along + 1))
    joined = line.make(name, line.spread(before, own), own, middle=(runs, run))
    is_later = line.counted("greater", line.counted("iota", length=runs), 0, length=runs)
    column = replace(is_later, op="reshape", operands=(is_later,), shape=line.column(runs))
    whole = line.make("where", line.spread(column, own), joined, own, middle=(runs, run))
    padded, window = line.reshaped(whole, runs * run), ((0, 1),) * len(scan.shape)
    return (
        line.make("slice", padded, middle=(length,), attribute=window) if length % run else padded
    )


class _Line:
    """Makes nodes like a scan, with other dimensions in place of the one that it runs along."""

    def __init__(self, scan: Node) -> None:
        self._scan, self._along = scan, scan.attribute[1]
        self._before, self._after = scan.shape[: self._along], scan.shape[self._along + 1 :]

    def make(self, op: str, *operands: Node, middle: Shape, attribute: Any = None) -> Node:
        shape = (*self._before, *middle, *self._after)
        return replace(self._scan, op=op, operands=operands, shape=shape, attribute=attribute)

    def reshaped(self, node: Node, *middle: int) -> Node:
        copy = replace(node, op="copy", operands=(node,), attribute=None)
        return self.make("reshape", copy, middle=middle)

    def column(self, runs: int) -> Shape:
        return (runs, 1, *[1] * len(self._after))

    def spread(self, node: Node, like: Node) -> Node:
        return replace(node, op="broadcast", operands=(node,), shape=like.shape, attribute=None)

    def counted(self, op: str, *operands: Node | int, length: int) -> Node:
        """An op on indices."""
        made = Node(
            op, (), (length,), BOOL if op == "greater" else INT64, None, self._scan.location
        )
        made.operands = tuple(
            each if isinstance(each, Node) else self.spread(_index(each), made) for each in operands
        )
        return made

    def clamped(self, length: int, first: int, highest: int) -> Node:
        indices = self.counted("add", self.counted("iota", length=length), first, length=length)
        indices = self.counted("maximum", indices, 0, length=length)
        return self.counted("minimum", indices, highest, length=length)

    def taken(self, node: Node, indices: Node) -> Node:
        others = [d for d in range(len(node.shape)) if d != self._along]
        front = _transposed(node, (self._along, *others))
        shape = (*indices.shape, *front.shape[1:])
        found = replace(node, op="gather", operands=(front, indices), shape=shape, attribute=None)
        return _transposed(found, tuple(np.argsort((self._along, *others)).tolist()))


def _index(number: int) -> Node:
    return Node("constant", (), (), INT64, np.int64(number))


def _transposed(node: Node, order: tuple[int, ...]) -> Node:
    if list(order) == sorted(order):
        return node
    shape = tuple(node.shape[dimension] for dimension in order)
    return replace(node, op="transpose", operands=(node,), shape=shape, attribute=order)
