import pytest

from tunewright.ir.dtypes import FLOAT32, INT64
from tunewright.ir.nodes import Carry, Loop, Value, walk
from tunewright.ir.pipeline import run_passes
from tunewright.ir.verifier import verify
from tunewright.support.errors import InternalError


class Parts:
    def __init__(self, definition):
        self.definition, self.loop = definition, definition.body[-1]
        self.store, self.span = self.loop.body[-1], self.loop.spans[0]
        for value in walk(definition.body):
            if isinstance(value, Value):
                setattr(self, value.op, value)


def carry_that_changes_type(p):
    p.loop.kind = "tiles"
    p.loop.carries = (Carry(p.span.end, Value("bound", (), INT64), p.reduce, p.span.end),)


FAULTS = [
    ("out of its scope", lambda p: p.loop.body.remove(p.load)),
    ("out of its scope", lambda p: p.definition.body.append(p.store)),
    ("defined twice", lambda p: p.loop.body.append(p.exp)),
    ("is no op", lambda p: setattr(p.exp, "op", "frobnicate")),
    ("is no reduction", lambda p: setattr(p.reduce, "attribute", "median")),
    ("gives float64, not float32", lambda p: setattr(p.exp, "dtype", FLOAT32)),
    ("invert does not take", lambda p: setattr(p.exp, "op", "invert")),
    ("hypot does not take", lambda p: setattr(p.exp, "op", "hypot")),
    ("wrong axes", lambda p: setattr(p.exp, "axes", p.exp.axes[:1])),
    ("wrong axes", lambda p: setattr(p.reduce, "over", ())),
    ("out is no parameter", lambda p: setattr(p.definition, "parameters", (p.load.attribute,))),
    ("needs 1 indices", lambda p: setattr(p.store, "indices", ())),
    ("not int64", lambda p: setattr(p.store, "indices", (p.reduce,))),
    ("several values", lambda p: setattr(p.store, "value", p.load)),
    ("int64 stored in out", lambda p: setattr(p.store, "value", p.store.indices[0])),
    ("inside another", lambda p: p.loop.body.append(Loop((), "parallel"))),
    ("None cannot be release", lambda p: setattr(p.store, "ordering", "release")),
    ("load cannot be release", lambda p: vars(p.store).update(atomic="load", ordering="release")),
    ("address is no int64", lambda p: setattr(p.store, "atomic", "call")),
    ("carries a value", lambda p: setattr(p.loop, "carries", (Carry(*[p.span.end] * 4),))),
    ("changes its type", carry_that_changes_type),
]


@pytest.mark.parametrize(("message", "spoil"), FAULTS)
def test_malformed_ir_is_rejected(row_reduction, message, spoil):
    definition = row_reduction()
    verify(definition)
    spoil(Parts(definition))
    with pytest.raises(InternalError, match=f"malformed IR: .*{message}"):
        verify(definition)


def test_the_pipeline_verifies_what_each_pass_gives(row_reduction):
    def careless(definition):
        definition.body[-1].body.reverse()
        return definition

    with pytest.raises(InternalError, match="out of its scope"):
        run_passes(row_reduction(), {"careless": careless})
