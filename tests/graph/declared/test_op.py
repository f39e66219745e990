"""A declared op's reduction is regrouped as far as its laws allow, and no further."""

import functools

import numpy as np
import pytest

import tunewright as tw


@tw.op(associative=True, commutative=True, identity=0)
def circle(a, b):
    return a + b + a * b


@tw.op(associative=True)
def composed(f, g):
    """Maps x -> m * x + c, with m and c in a word's halves. Every term and its place count."""
    m, n = f >> 16, g >> 16
    return (m * n) << 16 | (f * n + g) & 0xFFFF


@tw.op
def hashed(a, b):
    return a * 31 + b


OPS = {"lanes": circle, "runs": composed, "order": hashed}


def terms(shape):
    """Even, with an odd upper half, so that no op forgets a term."""
    words = np.random.default_rng(0).integers(0, 2**32, shape, np.uint32)
    return words >> 1 << 1 | 1 << 16


def one_by_one(op, x, axis=0):
    return functools.reduce(op, np.moveaxis(x, axis, 0)[:, None])[0]


def blocked(plan):
    return {each.source for each in plan.obligations if each.blocks}


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
@pytest.mark.parametrize(
    ("shape", "axis", "order"),
    [
        ((2,), 0, "C"),
        ((1031,), 0, "C"),
        ((3, 701), 1, "C"),
        ((701, 5), 0, "C"),
        ((1031, 300), 0, "C"),
        ((3, 517, 4), -2, "F"),
    ],
)
def test_each_term_counts_once_and_in_its_place(fenced, op, shape, axis, order):
    x = fenced(np.asarray(terms(shape), order=order))
    expected = one_by_one(op, x, axis)
    np.testing.assert_array_equal(op.reduce(x, axis), expected, strict=True)
    compiled = tw.jit(lambda x: op.reduce(x, axis), strict=True)
    for _ in range(2):
        np.testing.assert_array_equal(compiled(x), expected, strict=True)


@pytest.mark.parametrize(
    ("way", "blocks"),
    [("lanes", set()), ("runs", {"reduction in lanes"}), ("order", {"reduction in runs"})],
)
def test_only_an_associative_op_is_shared_among_threads(way, blocks):
    op, x = OPS[way], terms(3_000_017)
    compiled = tw.jit(lambda x: op.reduce(x), strict=True)
    with tw.settings(threads=2):
        plan, result = compiled.plan(x), compiled(x)
    assert blocked(plan) == blocks
    if way == "order":
        assert len(plan.kernels) == 1 and "parallel once:" in plan.kernels[0].compile().ir
        assert result == (x[::-1] * np.append(1, np.full(x.size - 1, 31).cumprod())).sum() % 2**32
    else:
        parts, _ = plan.kernels
        assert parts.selected.geometry.threads == 2 and "parallel once:" not in parts.compile().ir
        assert f"reduction in {way}" in {each.source for each in plan.obligations if each.evidence}
        assert result == op.reduce(x)


def test_the_runs_that_share_a_thread_are_of_a_known_number():
    parts, _ = tw.jit(lambda x: composed.reduce(x)).plan(terms(1 << 20)).kernels
    assert "tiles(0, 4, size 4" in parts.compile().ir


@pytest.mark.parametrize("device", ["cpu", "interpreter", "webgpu", "cuda"])
@pytest.mark.parametrize("shape", [(600,), (3, 300)])
def test_a_sum_of_floats_without_laws_rounds_as_a_loop_does(device, shape):
    plus = tw.op(np.add)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    compiled = tw.jit(lambda x: plus.reduce(x, -1), device=device, strict=True)
    np.testing.assert_array_equal(compiled(x), x.cumsum(-1)[..., -1])
    assert not any(each.source == "regrouped reduction" for each in compiled.plan(x).obligations)


@pytest.mark.parametrize("device", ["interpreter", "webgpu", "cuda"])
@pytest.mark.parametrize("op", [circle, composed], ids=["lanes", "runs"])
def test_other_devices_regroup_alike(device, op):
    x = terms((2, 301))
    compiled = tw.jit(lambda x: op.reduce(x, 1), device=device, strict=True)
    np.testing.assert_array_equal(compiled(x), one_by_one(op, x, 1))


def test_an_approximate_op_is_regrouped_with_an_advisory():
    log_sum = tw.op(np.logaddexp, associative=True, commutative=True, approximate=True)
    x = np.random.default_rng(0).standard_normal(5000)
    compiled = tw.jit(lambda x: log_sum.reduce(x), strict=True)
    np.testing.assert_allclose(compiled(x), np.log(np.exp(x).sum()), rtol=1e-13)
    assert "advisory: reduction in lanes cannot promise that logaddexp" in str(compiled.plan(x))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4, 5, 6), None), ((4, 5, 6), (2, 0)), ((4, 5), ()), ((1, 5), 0), ((5, 0), 0), ((), None)],
)
def test_several_axes_are_read_in_c_order(shape, axis):
    x = terms(shape)
    axes = sorted(range(x.ndim) if axis is None else np.atleast_1d(axis).tolist())
    moved = np.moveaxis(x, axes, range(len(axes)))
    length = int(np.prod(moved.shape[: len(axes)]))
    expected = one_by_one(hashed, moved.reshape(length, *moved.shape[len(axes) :]))

    def function(x):
        return hashed.reduce(x, axis), hashed.reduce(x, axis, keepdims=True)

    for dropped, kept in (function(x), tw.jit(function, device="interpreter", strict=True)(x)):
        np.testing.assert_array_equal(dropped, expected, strict=True)
        np.testing.assert_array_equal(kept, np.expand_dims(expected, axes), strict=True)


def test_only_an_op_with_an_identity_reduces_nothing():
    nothing = terms((0, 3))
    for wrap in (lambda f: f, tw.jit):
        assert wrap(lambda x: circle.reduce(x))(nothing).tolist() == [0, 0, 0]
        with pytest.raises(ValueError, match="hashed has no identity"):
            wrap(lambda x: hashed.reduce(x))(nothing)
        with pytest.raises(np.exceptions.AxisError):
            wrap(lambda x: circle.reduce(x, 2))(nothing)


def test_calls_and_reductions_mix_with_other_work():
    def function(x, y):
        total = composed.reduce(circle(x, y) | 1 << 16, 1, keepdims=True)
        x[:, :1] = total
        return x - total, hashed.reduce(x[::-1].T * 3)

    x, y = terms((2, 6, 400))
    mine = x.copy()
    results = tw.jit(function, strict=True)(mine, y)
    for result, expected in zip((*results, mine), (*function(x, y), x), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_an_op_that_cannot_be_compiled_runs_in_numpy_and_says_why():
    table = np.arange(7)
    looked_up = tw.op(lambda a, b: table[(a + b) % 7])

    def function(x):
        return looked_up.reduce(x)

    with pytest.warns(tw.FallbackWarning, match="an array besides its operands"):
        assert tw.jit(function)(np.arange(9)) == 36 % 7
    with pytest.raises(tw.CompileError, match="an array besides its operands"):
        tw.jit(function, strict=True)(np.arange(9))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.complex64])
def test_each_kind_of_number(dtype):
    latest = tw.op(lambda a, b: np.where(b != 0, b, a), associative=True)
    x = np.zeros((2, 300), dtype)
    x[0, 7], x[0, 200], x[1, 0] = 3, 5, 2
    compiled = tw.jit(lambda x: latest.reduce(x, 1))
    if dtype in (np.float16, np.complex64):
        with pytest.warns(tw.FallbackWarning, match=f"computes with {x.dtype}"):
            result = compiled(x)
    else:
        result = compiled(x)
    np.testing.assert_array_equal(result, np.array([5, 2]).astype(dtype), strict=True)


def test_tuning_and_the_megakernel_keep_the_order(empty_cache):
    x = terms((5, 3001))
    tuned = tw.jit(lambda x: composed.reduce(x, 1))
    record = tuned.tune(x, budget=0.5)
    assert {each.status for each in record.benchmarks} <= {"ok", "skipped"}
    as_tasks = tw.jit(lambda x: composed.reduce(x, 1), strategy="megakernel")
    for compiled in (tuned, as_tasks):
        np.testing.assert_array_equal(compiled(x), one_by_one(composed, x, 1))
