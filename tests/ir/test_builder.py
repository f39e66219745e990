import pytest

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import FLOAT32, INT32, INT64
from tunewright.ir.nodes import Axis


def test_constants_fold_as_in_numpy():
    build = Builder("folding")
    assert build.pointwise("floor_divide", build.constant(-7), 2).known == -4
    assert build.pointwise("add", build.constant(2**31 - 1, INT32), 1).known == -(2**31)
    assert build.constant(0.0, FLOAT32) is not build.constant(-0.0, FLOAT32)
    assert not build.finish().body


def test_adding_zero_is_dropped_for_integers_only():
    build = Builder("identities")
    whole, real = build.scalar("n", INT64), build.scalar("x", FLOAT32)
    assert build.pointwise("add", 0, whole) is whole
    assert build.pointwise("subtract", 0, whole) is not whole
    assert build.pointwise("add", real, 0) is not real
    with pytest.raises(TypeError, match=r"add does not take \(int64, float32\)"):
        build.pointwise("add", whole, real)


def test_loads_are_shared_until_something_is_stored():
    build = Builder("memory")
    x, at = build.array("x", FLOAT32, [1], 4), [build.constant(0)]
    first = build.load(x, at)
    assert build.load(x, at) is first
    build.store(x, at, build.pointwise("negative", first))
    assert build.load(x, at) is not first


def test_invariant_scalars_leave_their_loop():
    build = Builder("hoisting")
    n = build.scalar("n", INT64)
    span = build.span("i", build.constant(0), n, 64)
    with build.loop([span]):
        invariant = build.pointwise("multiply", n, n)
        varying = build.pointwise("add", invariant, span.start)
    first, loop = build.finish().body
    assert first is invariant and loop.body == [varying]


def test_slopes_of_indices():
    build = Builder("slopes")
    i, j = (Axis(name, build.constant(8), 8) for name in "ij")
    index = build.pointwise(
        "subtract", build.pointwise("multiply", build.iota(i), 3), build.iota(j)
    )
    assert (index.slope(i), index.slope(j)) == (3, -1)
    assert build.pointwise("multiply", index, index).slope(i) is None
