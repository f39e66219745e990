"""Runs a trace node by node in NumPy, as the runtime would, and compares it with plain NumPy."""

import copy

import numpy as np
import pytest

from tunewright.graph import meaning
from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import Unsupported, flatten, trace
from tunewright.ir.dtypes import BOOL, DTYPES, is_wide
from tunewright.ir.ops import POINTWISE, REDUCTIONS
from tunewright.runtime.signature import ArrayGuard, NumberGuard


def reduce(x, name, axes):
    assert axes == tuple(sorted(set(axes)))
    if not REDUCTIONS[name].locates:
        return getattr(np, name).reduce(x, axes, x.dtype)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [x.shape[axis] for axis in kept]
    rows = x.transpose(*kept, *axes).reshape(*shape, np.prod([x.shape[axis] for axis in axes]))
    return getattr(np, name)(rows, -1)


def evaluate_node(node, operands, slots):
    x = operands[0] if operands else None
    match node.op:
        case "input":
            return slots[node.attribute]
        case "number":
            return node.dtype.type(slots[node.attribute])
        case "constant":
            return node.attribute
        case "cast":
            return x.astype(node.dtype)
        case "copy":
            return x.copy()
        case "reduce":
            assert REDUCTIONS[node.attribute[0]].result_dtype(x.dtype) == node.dtype
            return reduce(x, *node.attribute)
        case "matmul":
            a, b = operands
            assert a.shape[:-2] == b.shape[:-2] and a.dtype == b.dtype != BOOL
            return a @ b
        case "broadcast":
            return np.broadcast_to(x, node.shape)
        case "transpose":
            return x.transpose(node.attribute)
        case "reshape":
            return x.reshape(node.shape)
        case "slice":
            pairs = zip(node.attribute, node.shape, strict=True)
            indices = [start + step * np.arange(extent) for (start, step), extent in pairs]
            assert all((index >= 0).all() for index in indices)
            return x[np.ix_(*indices)]
    if node.op not in POINTWISE:
        return meaning.evaluate(node, operands, slots)
    assert all(operand.shape == node.shape for operand in operands)
    assert POINTWISE[node.op].result_dtype([operand.dtype for operand in operands]) == node.dtype
    return POINTWISE[node.op].meaning(*(operand.copy() for operand in operands))


def passes(guard, value):
    if isinstance(guard, ArrayGuard):
        return type(value) is np.ndarray and (value.dtype, value.shape, value.strides) == guard
    if isinstance(guard, NumberGuard):
        return type(value) is guard.type
    return value is guard.value or (type(value) is type(guard.value) and value == guard.value)


class Traced:
    """A function traced for one call, which can then be run with other arguments."""

    def __init__(self, function, /, *args, **kwargs):
        leaves, self.structure = flatten(args, kwargs)
        self.trace = trace(function, leaves, self.structure)

    def applies(self, *args, **kwargs):
        leaves, structure = flatten(args, kwargs)
        return (
            structure == self.structure
            and all(map(passes, self.trace.guards, leaves))
            and all(watch.holds() for watch in self.trace.watches)
            and (self.trace.derive is None or self.trace.derive(*leaves) is not None)
        )

    def __call__(self, *args, **kwargs):
        assert self.applies(*args, **kwargs)
        leaves, _ = flatten(args, kwargs)
        derived = self.trace.derive(*leaves) if self.trace.derive else ()
        assert len(derived) == self.trace.derived_count
        assert len(set(self.trace.outputs)) == len(self.trace.outputs)
        slots, values = [*leaves, *self.trace.captured, *derived], {}
        updates = dict(self.trace.updates)
        for node in topological_order([*self.trace.outputs, *updates.values()]):
            if node.op == "host":
                values[node] = node.attribute(*(values[n] for n in node.operands))
                continue
            with np.errstate(all="ignore"):
                value = np.asarray(evaluate_node(node, [values[n] for n in node.operands], slots))
            assert (value.shape, value.dtype) == (node.shape, node.dtype), node.op
            assert node.dtype in DTYPES or is_wide(node.dtype)
            values[node] = value
        # Fortran order, since the planner may choose any.
        outputs = [np.array(values[node], order="F") for node in self.trace.outputs]
        for slot, value in [(slot, values[node].copy()) for slot, node in updates.items()]:
            slots[slot][...] = value
        if self.trace.finish:
            return self.trace.finish(*leaves, *outputs)
        return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None


def assert_same(got, expected, ulps):
    assert type(got) is type(expected)
    if not isinstance(expected, np.ndarray | np.generic):
        assert repr(got) == repr(expected)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.flags.writeable == expected.flags.writeable
    if expected.dtype.kind in "fc" and ulps:
        tolerance = ulps * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, expected)
        if expected.dtype.kind == "f":
            assert (np.signbit(got) == np.signbit(expected))[expected == 0].all()


def sharing(values):
    arrays = [value for value in values if type(value) is np.ndarray and value.size]
    return [[(a is b, np.shares_memory(a, b)) for a in arrays] for b in arrays]


def duplicate(value):
    """A copy that keeps an array's strides."""
    if type(value) is not np.ndarray or not isinstance(value.base, np.ndarray):
        return copy.deepcopy(value)
    base = value.base.copy(order="K")
    offset = value.ctypes.data - value.base.ctypes.data if value.size else 0
    view = np.ndarray(value.shape, value.dtype, base.ravel("K"), offset, value.strides)
    view.flags.writeable = value.flags.writeable
    return view


def check(function, /, *args, ulps=0, may_refuse=False, **kwargs):
    """The trace gives NumPy's values, types, sharing and writes, or fails where NumPy does.

    Returns whether there were results to compare.
    """
    plain = [duplicate(each) for each in args], {k: duplicate(v) for k, v in kwargs.items()}
    ours = [duplicate(each) for each in args], {k: duplicate(v) for k, v in kwargs.items()}
    with np.errstate(all="ignore"):
        try:
            expected = function(*plain[0], **plain[1])
        except Exception:
            with pytest.raises((Exception, Unsupported)):
                Traced(function, *ours[0], **ours[1])(*ours[0], **ours[1])
            return False
        try:
            traced = Traced(function, *ours[0], **ours[1])
        except Unsupported:
            if may_refuse:
                return False
            raise
        got = traced(*ours[0], **ours[1])
    got, got_structure = flatten([got, *ours[0]], ours[1])
    expected, expected_structure = flatten([expected, *plain[0]], plain[1])
    assert got_structure == expected_structure
    for pair in zip(got, expected, strict=True):
        assert_same(*pair, ulps)
    assert sharing(got) == sharing(expected)
    return True


@pytest.fixture(name="check")
def check_fixture():
    return check


@pytest.fixture
def traced():
    return Traced
