"""A loaded plan gives what its function gives, or says why it cannot."""

import math
import pickle
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tests.artifacts.samples import ROWS, WEIGHTS, gather, softmax

Pair = namedtuple("Pair", "low high")
COUNTS = np.zeros(24, np.float32)


def assert_same(got, expected):
    assert type(got).__name__ == type(expected).__name__
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for each, wanted in zip(got, expected, strict=True):
            assert_same(each, wanted)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


CASES = {
    "softmax": (softmax, (ROWS,), (ROWS * 2,)),
    "weights": (lambda x: np.maximum(x @ WEIGHTS[::-1], 0), (ROWS,), (ROWS + 1,)),
    "numbers": (lambda x, a, n: x * math.sqrt(a) + n // 2, (ROWS, 2.0, 7), (ROWS, 9.0, -4)),
    "numpy_scalar": (lambda x, a: x * np.exp(a), (ROWS, np.float32(1)), (ROWS, np.float32(2))),
    "nested_results": (
        lambda x, a: {"pair": Pair(x.min(), x.max()), "rest": [x + a, a * 2, None, "text"]},
        (ROWS, 1.5),
        (-ROWS, 2.5),
    ),
    "nested_arguments": (
        lambda p, d: p.low * d["scale"] + p.high[0],
        (Pair(ROWS, [ROWS]), {"scale": 2.0}),
        (Pair(-ROWS, [ROWS]), {"scale": 3.0}),
    ),
    "views": (lambda x: ((y := x + 1), y.T[::2], y.reshape(-1), x[3]), (ROWS,), (ROWS * 3,)),
    "sliding": (lambda x, n: (x[n : n + 3], x[n] * 2), (ROWS, 4), (ROWS, 30)),
    "constant_result": (lambda x: (np.array([1, 2]), x + 1), (ROWS,), (ROWS,)),
    "complex": (lambda x, z: x * z, (ROWS + 1j, 2 + 1j), (ROWS + 2j, 1 - 3j)),
    "bfloat16": (
        lambda x, a: x * a,
        *((ROWS.astype(ml_dtypes.bfloat16), ml) for ml in (0.3, 0.7)),
    ),
    "transposed": (lambda x, axis: x.sum(axis), (ROWS.T, 1), ((ROWS * 2).T, 1)),
    "empty": (lambda x: x + 1, (ROWS[:0],), (ROWS[:0],)),
}


@pytest.mark.parametrize("case", CASES)
def test_it_gives_what_the_function_gives(case, shipped):
    plain, first, second = CASES[case]
    function = tw.jit(plain)
    loaded = shipped(function, *first)
    for arguments in (first, second, first, second):  # The later calls are native.
        assert_same(loaded(*arguments), function(*arguments))


def test_arguments_go_by_position_or_by_name(shipped):
    loaded = shipped(lambda x, y, scale=1.0: (x - y) * scale, ROWS, scale=2.0, y=ROWS / 2)
    for _ in range(3):
        assert_same(loaded(ROWS, ROWS * 2, 3.0), ROWS * -3)
        assert_same(loaded(scale=1.0, y=ROWS, x=ROWS * 2), ROWS)


def test_arguments_change_in_place_unless_that_is_unsafe(shipped):
    def step(x, y):
        x += y[::-1]
        return x

    x, y = np.zeros(50), np.arange(50.0)
    loaded = shipped(step, x, y)
    assert not x.any()
    for _ in range(3):
        assert loaded(x, y) is x
    assert_same(x, 3 * y[::-1])
    with pytest.raises(tw.ArtifactError, match="x is written, and overlaps"):
        loaded(x, x)
    x.flags.writeable = False
    with pytest.raises(tw.ArtifactError, match="x is written, and is read-only"):
        loaded(x, y)


def test_captured_arrays_are_copied_without_their_neighbours(shipped, path):
    table = np.full((24, 2), 1234.5, np.float32)
    table[:, 0] = 2
    column = table[:, 0]
    loaded = shipped(lambda x: x * column, ROWS)
    table[:] = 0
    assert_same(loaded(ROWS), ROWS * 2)
    assert np.float32(1234.5).tobytes() not in path.read_bytes()


def test_a_method_has_its_object_inside(shipped):
    class Scaler:
        weights = WEIGHTS

        @tw.jit
        def apply(self, x):
            return x @ self.weights

    assert_same(shipped(Scaler().apply, ROWS)(ROWS), Scaler().apply(ROWS))


def test_an_index_out_of_range_raises(shipped):
    loaded = shipped(lambda x, at: x[at] + 1, ROWS, np.arange(5))
    for _ in range(3):
        assert_same(loaded(ROWS, np.arange(5) - 2), ROWS[np.arange(5) - 2] + 1)
        with pytest.raises(IndexError, match="40"):
            loaded(ROWS, np.arange(5) * 10)


def test_a_function_that_calls_a_kernel(shipped):
    def doubled(values, places):
        out = np.empty(places.shape, values.dtype)
        gather(values + 1, places, out, 2.0)
        return out

    places = np.arange(20, dtype=np.int32)[::-1].copy()
    assert_same(shipped(doubled, ROWS[0], places)(ROWS[1], places), (ROWS[1] + 1)[places] * 2)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((ROWS[:5], 1.0, "a"), r"x must be float32\[40,24\], not float32\[5,24\]"),
        ((ROWS.astype("f8"), 1.0, "a"), "not float64"),
        ((np.asfortranarray(ROWS), 1.0, "a"), "strides"),
        ((np.ma.array(ROWS), 1.0, "a"), "not a MaskedArray"),
        ((ROWS.tolist(), 1.0, "a"), "not a list"),
        ((ROWS, 1, "a"), "a must be of type float, not int"),
        ((ROWS, -1.0, "a"), r"operator.gt\(-1.0, 0\) would be True"),
        ((ROWS, 1.0, "b"), "mode must be 'a'"),
        ((ROWS, 1.0), r"it takes \(x, a, mode\), not \(x, a\)"),
    ],
)
def test_other_calls_are_refused(arguments, reason, shipped):
    loaded = shipped(lambda x, a, mode: x * a if a > 0 and mode == "a" else x - 1, ROWS, 2.0, "a")
    for _ in range(3):
        with pytest.raises(tw.ArtifactError, match=reason):
            loaded(*arguments)
        assert_same(loaded(ROWS, 3.0, "a"), ROWS * 3)


def test_an_integer_must_fit(shipped):
    x = np.arange(20, dtype=np.int8)
    with pytest.raises(tw.ArtifactError, match="300 does not fit int8"):
        shipped(lambda x, n: x + n, x, 3)(x, 300)


def count(x):
    COUNTS[:] += x[0]


@pytest.mark.parametrize(
    ("function", "extra", "reason"),
    [
        (lambda x: np.linalg.svd(x + 1)[1] * 2, (), "runs in NumPy"),
        (lambda x: x + 1 if x.sum() > 0 else x, (), "needs Python"),
        (count, (), "changes COUNTS"),
        (lambda x, f: f(x), (np.sin,), "the argument f is compiled in"),
    ],
)
def test_what_needs_python_is_refused_and_the_old_file_stays(function, extra, reason, path):
    path.write_bytes(b"old")
    with pytest.raises(tw.ArtifactError, match=reason):
        tw.jit(function).export(path, ROWS, *extra)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_the_interpreter_has_no_payload(path):
    with pytest.raises(tw.ArtifactError, match="external"):
        tw.jit(softmax).export(path, ROWS, target="interpreter")


def test_one_file_holds_several_signatures_and_branches(path):
    function = tw.jit(lambda x, a: x * a if a > 0 else x - a)
    calls = [(ROWS, 2.0), (ROWS, -2.0), (ROWS[0].astype("f8"), 2.0)]
    for arguments in (*calls, calls[0]):
        function.export(path, *arguments, append=True)
    loaded = tw.load(path)
    assert len(str(loaded).splitlines()) == 3
    for arguments in calls * 2:
        assert_same(loaded(*arguments), function(*arguments))
    with pytest.raises(tw.ArtifactError, match="cannot be appended"):
        tw.jit(softmax).export(path, ROWS, append=True)


def test_it_pickles_without_its_file(shipped, path):
    data = pickle.dumps(shipped(lambda x: x @ WEIGHTS, ROWS))
    path.unlink()
    np.testing.assert_allclose(pickle.loads(data)(ROWS), ROWS @ WEIGHTS, atol=1e-5)


def test_tensors_come_back_as_tensors(shipped):
    torch = pytest.importorskip("torch")
    loaded = shipped(lambda x: x * 2, ROWS)
    for _ in range(3):
        assert torch.equal(loaded(torch.from_numpy(ROWS)), torch.from_numpy(ROWS * 2))


@pytest.mark.parametrize(
    ("function", "exported", "other"),
    [
        (lambda x, n: x[0] * np.arange(n), 24, 24),
        (lambda x, n: x[0] * np.arange(n, n + 24, dtype=np.int8), 3, 90),
        (lambda x, low: x[0] * np.arange(low, low + 12, 0.5), 1.0, -2.5),
        (lambda x, top: x[0] * np.linspace(0, top, 24), 1.0, 7.5),
    ],
)
def test_ranges_made_from_numbers(function, exported, other, shipped):
    loaded = shipped(function, ROWS, exported)
    for number in (exported, other, other):
        np.testing.assert_allclose(loaded(ROWS, number), function(ROWS, number), rtol=1e-6)


def test_a_range_of_another_length_is_refused(shipped):
    with pytest.raises(tw.ArtifactError, match="would be 5, and that is now 6"):
        shipped(lambda x, n: x.sum() * np.arange(n), ROWS, 5)(ROWS, 6)


def test_keywords_whose_order_the_function_sees_must_keep_it(shipped):
    def difference(*, scale, **terms):
        first, second = terms.values()
        return (first - second) * scale

    loaded = shipped(difference, a=ROWS, b=ROWS * 2, scale=1.0)
    assert_same(loaded(a=ROWS, scale=2.0, b=ROWS * 2), ROWS * -2)
    with pytest.raises(tw.ArtifactError, match="in the order a, b"):
        loaded(b=ROWS * 2, a=ROWS, scale=2.0)


def test_an_exported_argument_may_be_left_to_its_default(shipped):
    def grow(x, by=2.0):
        x *= by

    for function in (grow, lambda x, by=2.0: np.multiply(x, by + 0, out=x)):
        loaded, x = shipped(function, np.ones(9), 5.0), np.ones(9)
        for _ in range(3):
            loaded(x), loaded(x, 3.0)
        assert (x == 6**3).all()


def test_mapped_files_count_as_arrays(shipped, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    flat, nested = shipped(lambda x: x * 2, ROWS), shipped(lambda xs: xs[0] * 2, [ROWS])
    for _ in range(3):
        for result in (flat(mapped), flat(x=mapped), nested([mapped])):
            assert_same(result, ROWS * 2)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/f\.twa'$"):
        tw.jit(softmax).export(tmp_path / "absent" / "f.twa", ROWS)
