"""Faults that are common in kernel compilers."""

import itertools
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tunewright as tw

SCALE = 2


def test_a_rebound_global_or_closure_value_is_used(monkeypatch):
    shift, x = 1, np.arange(3)
    function = tw.jit(lambda x: x * SCALE + shift)
    assert [function(x)[2] for _ in range(3)] == [5, 5, 5]
    monkeypatch.setitem(globals(), "SCALE", 10)
    assert function(x)[2] == 21
    shift = 5
    assert function(x)[2] == 25


@pytest.mark.parametrize("size", [2, 700])
def test_adding_its_transpose_to_a_matrix(size):
    @tw.jit
    def symmetrise(a):
        a += a.T

    a = np.arange(1, size * size + 1).reshape(size, size)
    for _ in range(3):
        expected = a + a.T
        symmetrise(a)
        assert_array_equal(a, expected)


def test_results_share_no_memory_with_arguments_or_earlier_results():
    x, function = np.arange(50_000), tw.jit(lambda x: x * 1)
    results = [function(x) for _ in range(4)]
    for number, result in enumerate(results):
        result[:] = number
    assert [result[-1] for result in (x, *results)] == [49_999, 0, 1, 2, 3]


def test_writes_reach_an_output_of_any_layout_and_a_read_only_one_raises():
    function, x = tw.jit(lambda x, out: np.add(x, 1, out=out)), np.arange(12.0).reshape(3, 4)
    for out in (np.zeros((3, 4), order="F"), np.zeros((3, 4))[::-1, ::-1], np.zeros((3, 4))):
        for _ in range(3):
            out[:] = 0
            assert function(x, out) is out
            assert_array_equal(out, x + 1)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        function(x * 2, out)
    assert_array_equal(out, x + 1)


@pytest.mark.parametrize("step", [1, -1])
def test_an_offset_past_two_to_the_31(step):
    sparse = np.frombuffer(mmap.mmap(-1, 40 << 26), np.uint8)  # Untouched pages cost nothing.
    x = sparse.reshape(40, -1)[::step, :50]
    x[:] = np.arange(2000).reshape(40, 50) % 251
    function = tw.jit(lambda x: (x + 1, x.sum(0), x[:, 0].argmax(), x[:, 3] * 2))
    assert {k.compile().address_type for k in function.plan(x).kernels} == {"int64"}
    assert {k.compile().address_type for k in function.plan(x.copy()).kernels} == {"int32"}
    np.testing.assert_equal(function(x), function.__wrapped__(x))


def test_division_rounds_down_and_never_traps():
    divide = tw.jit(lambda a, b: (a // b, a % b))
    least = np.iinfo("i4").min
    quotient, remainder = divide(np.int32([-7, least, 5]), np.int32([2, -1, 0]))
    assert (quotient.tolist(), remainder.tolist()) == ([-4, least, 0], [1, 0, 0])
    assert divide(np.array([-5.0]), np.array([3.0]))[1] == 1
    constants = tw.jit(lambda a, x: (a // 2, x % 3.0, a * 0 + -7 // 2, a // -1, a % 0))
    results = constants(np.int32([-7, least]), np.array([-5.0]))
    assert [r.tolist() for r in results] == [[-4, least // 2], [1], [-4, -4], [7, least], [0, 0]]


def test_narrow_integers_wrap_before_they_widen():
    assert tw.jit(lambda x: (x + x).astype(np.int16))(np.uint8([128])).tolist() == [0]


def test_the_float32_mean_of_three_billion_halves():
    assert tw.jit(lambda x: x.mean())(np.broadcast_to(np.float32(0.5), 3_000_000_000)) == 0.5


@pytest.mark.parametrize("shape", [(4_000_000,), (1_000_000, 4), (60_000, 70), (4, 1_000_000)])
def test_long_sums_are_as_good_as_pairwise(shape):
    x = np.full(shape, 0.1, "f4")
    axis = int(np.argmax(shape))
    np.testing.assert_allclose(tw.jit(lambda x: x.sum(axis))(x), x.sum(axis, "f8"), rtol=1e-5)


@pytest.mark.parametrize("length", [5, 67, 100_003])
def test_argmax_finds_the_first_nan(length):
    function = tw.jit(lambda x: (x.argmax(), x.argmin()))
    x = np.arange(length, dtype="f4")
    for place in (length - 1, length // 2, 0):
        x[place] = np.nan
        assert function(x) == (place, place)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_argmax_over_several_axes_gives_the_first_of_equals(order):
    function = tw.jit(lambda x: (x.argmax(), (-x).argmin()))
    for seed in range(20):
        x = (np.random.default_rng(seed).random((3, 33, 5)) < 0.05).astype("f4").transpose(order)
        assert function(x) == (x.argmax(), x.argmax())


def test_a_product_that_is_used_twice_has_one_value():
    def function(a, b):
        product = a * b
        return product - product.max(axis=-1, keepdims=True)

    a, b = np.random.default_rng(0).random((2, 50, 70), np.float32)
    assert not tw.jit(function)(a, b).max(axis=-1).any()


def test_sums_keep_numpys_zeros_and_identities():
    def function(x, empty):
        return x.sum(0), x[:1].sum(0), (x * -x).sum(1), empty.sum(0), empty.prod(), empty.T @ empty

    arguments = np.full((3, 2), -0.0), np.zeros((0, 4))
    assert repr(tw.jit(function)(*arguments)) == repr(function(*arguments))


def test_an_errstate_that_raises_holds_for_a_function_that_is_warm():
    function, x = tw.jit(lambda x: 1 / x), np.zeros(3)
    for _ in range(3):
        assert np.isinf(function(x)).all()
    with pytest.warns(tw.FallbackWarning, match="errstate"), np.errstate(divide="raise"):
        for _ in range(3):
            with pytest.raises(FloatingPointError):
                function(x)
    fallbacks = tw.stats().fallbacks
    for _ in range(3):
        with np.errstate(divide="ignore"):
            assert np.isinf(function(x)).all()
        assert np.isinf(function(x)).all()
    assert tw.stats().fallbacks == fallbacks


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0)])
def test_a_copy_of_a_computed_array_keeps_its_order(order, dtype):
    def function(x):
        y = x * 2
        copies = np.copy(y), np.array(y[::2]), y.astype(y.dtype), np.copy(y.T), np.copy(y) + 1
        return y, *copies, y.copy(), np.copy(y).reshape(-1)

    x = np.arange(120, dtype=dtype).reshape(4, 5, 6).transpose(order)
    for result, expected in zip(tw.jit(function)(x), function(x), strict=True):
        assert_array_equal(result, expected)
        assert result.strides == expected.strides


def test_a_range_whose_step_is_an_argument():
    @tw.jit
    def count(x, step):
        for _ in range(88, -1, step):
            x = x + 1
        return x

    assert [count(np.zeros(1), step)[0] for step in (-8, -8, -8, -11, 8, -8)] == [12] * 3 + [
        9,
        0,
        12,
    ]


@pytest.mark.usefixtures("empty_cache")
def test_tuning_on_a_slice_a_broadcast_and_inputs_that_overlap():
    def blend(a, b, c, d):
        return a * b + c - d

    x = np.arange(4000.0)
    arguments = x[::2], np.broadcast_to(x[3], 2000), x[:2000], x[1:2001]
    function = tw.jit(blend, strict=True)
    record = function.tune(*arguments, budget=0.2)
    assert record.winner.status == "ok"
    assert "wrong" not in {each.status for each in record.benchmarks}
    with tw.settings(tune="cache-only"):
        assert_array_equal(function(*arguments), blend(*arguments))
    assert_array_equal(x, np.arange(4000))
