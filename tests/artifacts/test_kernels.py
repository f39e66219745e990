"""An exported kernel keeps its checks, and serves the sizes that its code does."""

import numpy as np
import pytest

import tunewright as tw
from tests.artifacts.samples import ROWS, gather, parts
from tunewright.backends.cpu import candidates


@tw.kernel
def row_sums(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i, :].sum(axis=1)


@tw.kernel
def scale(x, out, factor: tw.Const = 2):
    for i in tw.tiles(out.shape[0]):
        out[i] = x[i] * factor


@tw.kernel
def matmul(a, b, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = a[i, :] @ b[:, j]


def gathering(n):
    return np.arange(n, dtype="f4"), np.arange(n, dtype="i4")[::-1].copy(), np.zeros(n, "f4")


def test_without_reductions_it_serves_any_size(shipped):
    loaded = shipped(gather, *gathering(1000))
    for n in (0, 1, 3, 17, 1000, 100_001) * 2:
        values, places, out = gathering(n)
        assert loaded(values, places, out, scale=2.0) is None
        np.testing.assert_array_equal(out, values[::-1] * 2)
        loaded(values, places, out)
        np.testing.assert_array_equal(out, values[::-1])


def test_with_reductions_it_serves_sizes_up_to_its_class(shipped):
    loaded = shipped(row_sums, np.ones((200, 300), "i4"), np.zeros(200, "i8"))
    for rows, columns in [(1, 1), (7, 0), (256, 512), (33, 19)]:
        x, out = np.arange(rows * columns, dtype="i4").reshape(rows, columns), np.ones(rows, "i8")
        loaded(x, out)
        np.testing.assert_array_equal(out, x.sum(1))
    with pytest.raises(tw.ArtifactError, match=r"int32\[up to 256,up to 512\]"):
        loaded(np.ones((200, 513), "i4"), np.zeros(200, "i8"))


def test_bounds_are_checked(shipped):
    values, places, out = gathering(100)
    loaded = shipped(gather, values, places, out)
    places[7] = 100
    for _ in range(3):
        with pytest.raises(tw.BoundsError, match="100"):
            loaded(values, places, out, 1.0)


def test_written_arrays_are_checked_on_warm_calls_too(shipped):
    memory = np.ones(200)
    loaded = shipped(scale, memory[:100], memory[100:])
    for _ in range(3):
        loaded(memory[:100], memory[100:], 2)
    frozen = np.zeros(100)
    frozen.flags.writeable = False
    for out, reason in [(memory[50:150], "overlaps x"), (frozen, "read-only")]:
        with pytest.raises(tw.ArtifactError, match=reason):
            loaded(memory[:100], out, 2)
    with pytest.raises(tw.ArtifactError, match="factor must be 2"):
        loaded(memory[:100], memory[100:], 3)


def test_columns_of_one_matrix_do_not_overlap(shipped):
    table = np.ones((50, 2))
    loaded = shipped(scale, table[:, 0], table[:, 1])
    for _ in range(3):
        loaded(table[:, 0], table[:, 1], 2)
        with pytest.raises(tw.ArtifactError, match="overlaps"):
            loaded(table[:, 0], table[:, 0], 2)
    assert table.sum(0).tolist() == [50, 100]


def test_one_array_under_two_names(shipped):
    x = np.ones(100)
    loaded = shipped(scale, x, x)
    for _ in range(3):
        loaded(x, x, 2)
    assert (x == 8).all()
    with pytest.raises(tw.ArtifactError, match="out must be x itself"):
        loaded(x, x.copy(), 2)


def test_a_pinned_candidate_is_exported_as_it_is(shipped, path):
    a, b = np.tile(ROWS, (4, 4)), np.tile(ROWS.T, (4, 4))
    expected, out = np.empty((2, 160, 160), np.float32)
    _, second, *_, last = matmul.candidates(a, b, out)
    for candidate in (second, last):
        pinned = matmul.using(candidate)
        pinned(a, b, expected)
        shipped(pinned, a, b, out)(a, b, out)
        np.testing.assert_array_equal(out, expected)
        (kernel,) = parts(path.read_bytes())[0]["variants"][0]["kernels"]
        assert kernel["format"] == "object"
        assert tuple(kernel["geometry"]["tile"]) == candidate.geometry.tile
        assert (kernel["arrays"], kernel["scalars"]) == (3, 0)


def test_a_product_that_blas_won(shipped, path, empty_cache, monkeypatch):
    def blas_first(*arguments, rank=candidates.rank_candidates):
        return sorted(rank(*arguments), key=lambda each: "blas" not in each.name)

    monkeypatch.setattr(candidates, "rank_candidates", blas_first)
    a, b = np.tile(ROWS, (3, 5)), np.tile(ROWS.T, (5, 2))
    np.testing.assert_array_equal(shipped(lambda a, b: a @ b, a, b)(a, b), a @ b)
    (kernel,) = parts(path.read_bytes())[0]["variants"][0]["kernels"]
    assert kernel["format"] == "blas"


def test_the_tuned_choice_is_exported(empty_cache, path):
    x, out = np.ones((2, 50_000))
    with tw.settings(tune="auto"):
        record = scale.tune(x, out, budget=0.3)
        scale.export(path, x, out, target=f"cpu:{tw.devices()[0].target}")
        (chosen,) = (c for c in scale.candidates(x, out) if c.name == record.selected)
    (kernel,) = parts(path.read_bytes())[0]["variants"][0]["kernels"]
    assert kernel["geometry"] == {
        "tile": [*chosen.geometry.tile],
        "threads": chosen.geometry.threads,
    }


def test_it_prints(shipped, capsys):
    @tw.kernel
    def show(x):
        for i in tw.grid(x.shape[0]):
            print("at", i, x[i])

    shipped(show, np.arange(2))(np.array([5, 6]))
    assert capsys.readouterr().out == "at 0 5\nat 1 6\n"
