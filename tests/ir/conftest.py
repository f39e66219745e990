import pytest

from tunewright.ir.builder import Builder
from tunewright.ir.dtypes import FLOAT64
from tunewright.ir.nodes import Axis


@pytest.fixture
def row_reduction():
    """Makes a kernel that reduces each row of `x + column number`, beside a dead value."""

    def make(reduction="add", name="rows"):
        build = Builder(name)
        x = build.array("x", FLOAT64, [None, 1], 8000)
        out = build.array("out", FLOAT64, [1], 80, x.shape[:1])
        span, along = build.span("i", build.constant(0), x.shape[0], 10), Axis("j", x.shape[1], 100)
        with build.loop([span], kind="parallel"):
            row, column = build.coordinates(span), build.iota(along)
            loaded = build.load(x, [row, column])
            build.pointwise("sqrt", build.pointwise("exp", loaded))
            terms = build.pointwise("add", loaded, build.cast(column, FLOAT64))
            build.store(out, [row], build.cast(build.reduce(reduction, terms, [along]), FLOAT64))
        return build.finish()

    return make
