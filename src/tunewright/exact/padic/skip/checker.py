"""Checks a valuation skip's certificate against the operands.

It uses NumPy and Python's integers alone, and none of the code that made the certificate.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Verdict(NamedTuple):
    """It is true if the certificate is accepted."""

    ok: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.ok


def check_certificate(certificate: Any, a: Any, b: Any) -> Verdict:
    """Whether the terms of `a @ b` that it leaves out are all zero, and rightly counted."""
    if certificate is None:
        raise TypeError("there is no certificate: only the valuation skip's products have one")
    ring = next((each.ring for each in (a, b) if hasattr(each, "ring")), None)
    if ring is None:
        raise TypeError("a certificate is checked against p-adic arrays: use ring.array(a)")
    fault = _fault(certificate, *(x if hasattr(x, "ring") else ring.array(x) for x in (a, b)))
    return Verdict(not fault, fault)


def _fault(claim: Any, a: Any, b: Any) -> str:
    p, precision = a.ring.p, a.ring.precision
    if (claim.p, claim.precision) != (p, precision) or a.ring != b.ring:
        return "it is for another ring"
    # A vector is one row on the left, and one column on the right.
    left, right = np.atleast_2d(a.residues), np.atleast_2d(b.residues.T).T
    groups = [np.asarray(g) for g in (claim.row_groups, claim.inner_groups, claim.column_groups)]
    bounds = [np.asarray(each) for each in (claim.left_bounds, claim.right_bounds)]
    skipped = np.asarray(claim.skipped)
    if any(each.dtype.kind not in "iu" for each in (*groups, *bounds)) or skipped.dtype != bool:
        return "its groups and bounds must be integers, and what it skips must be flags"
    rows, inner, columns = groups
    if (left.shape, right.shape) != (rows.shape + inner.shape, inner.shape + columns.shape):
        return "it is for operands of other shapes"
    counts = skipped.shape
    if len(counts) != 3 or (bounds[0].shape, bounds[1].shape) != (counts[:2], counts[1:]):
        return "its tables differ in their numbers of groups"
    if any(g.ndim != 1 or ((g < 0) | (g >= n)).any() for g, n in zip(groups, counts, strict=True)):
        return "an index belongs to no group"
    if any(((table < 0) | (table > precision)).any() for table in bounds):
        return "a bound is not between 0 and the precision"

    for name, matrix, table, (across, down) in (
        ("a", left, bounds[0], (rows, inner)),
        ("b", right, bounds[1], (inner, columns)),
    ):
        powers = np.array([p**n for n in range(precision + 1)], object)
        divisors = powers[table].astype(object if matrix.dtype == object else np.uint64)
        rests = matrix.astype(divisors.dtype) % divisors[np.ix_(across, down)]
        for i, j in np.argwhere(rests != 0)[:1]:
            return f"{name}[{i}, {j}] has a valuation below its bound, {table[across[i], down[j]]}"

    reached = bounds[0].astype(np.int64)[:, :, None] + bounds[1].astype(np.int64)
    for block in np.argwhere(skipped & (reached < precision))[:1].tolist():
        return f"block {tuple(block)} is skipped, but its bound is only {reached[tuple(block)]}"
    sizes = [np.bincount(g.astype(int), minlength=n) for g, n in zip(groups, counts, strict=True)]
    terms = int(np.einsum("ikj,i,k,j", skipped, *sizes))
    if claim.terms_skipped != terms:
        return f"it claims {claim.terms_skipped} terms, but its skipped blocks hold {terms}"
    return ""
