"""Diffuses heat on overlapping patches of a plate, and glues the results.

    python examples/patches.py

Each patch is computed on its own, from its part of the plate and a margin around that. An error
at a patch's edge moves one cell in each step, so the margin must be as wide as the steps are many.
Gluing checks that: with a margin too narrow, neighbours disagree, and it says where.
"""

import itertools

import numpy as np

import tunewright as tw
from tunewright import sheaf

STEPS = 4
SIDE = 96
OVERLAP = 2


@tw.jit
def diffuse(u):
    """The border stays as it is."""
    u = u.copy()
    for _ in range(STEPS):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u


def spans(extent, margin):
    """Along one axis: a patch's region, what it reads, and the region within that."""
    for start in range(0, extent, SIDE):
        stop = min(start + SIDE + OVERLAP, extent)
        first = max(start - margin, 0)
        yield slice(start, stop), slice(first, stop + margin), slice(start - first, stop - first)


def patches_of(plate, margin=STEPS):
    for axes in itertools.product(*(spans(extent, margin) for extent in plate.shape)):
        region, read, kept = zip(*axes, strict=True)
        yield region, diffuse(plate[read])[kept]


if __name__ == "__main__":
    plate = np.random.default_rng(0).random((384, 288))
    patches = list(patches_of(plate))
    glued = sheaf.glue(patches, plate.shape)
    print(f"{len(patches)} patches glue; same as one piece: {(glued == diffuse(plate)).all()}")

    try:
        sheaf.glue(patches_of(plate, margin=STEPS - 1), plate.shape)
    except sheaf.Obstruction as obstruction:
        print(f"With a narrow margin: {obstruction}")

    patches[4] = patches[4][0], None
    try:
        sheaf.repair(patches, plate.shape)
    except sheaf.Obstruction as obstruction:
        print(f"With a patch lost: {obstruction}")
