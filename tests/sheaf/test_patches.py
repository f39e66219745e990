import itertools
import math
import pickle
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tunewright as tw
from tunewright import exact, sheaf

s_ = np.s_


def obstruction(call, *args, **options):
    with pytest.raises(sheaf.Obstruction) as caught:
        call(*args, **options)
    return caught.value.kind, caught.value.index, caught.value.opens


def stacked(*values):
    return [(s_[:], np.array([value])) for value in values]


def by_definition(patches, shape, agree):
    """The glued array, or what is in its way."""
    numbers = np.arange(math.prod(shape)).reshape(shape)
    offers = [[] for _ in range(numbers.size)]
    for name, (region, values) in enumerate(patches):
        for place, value in zip(np.ravel(numbers[region]), np.ravel(values), strict=True):
            offers[place].append((name, value))
    places = list(zip(np.ndindex(shape), offers, strict=True))
    for index, own in places:
        if not own:
            return "missing", index, ()
    for index, own in places:
        for (one, a), (other, b) in itertools.combinations(own, 2):
            if not agree(a, b):
                return "mismatch", index, (one, other)
    return [own[0][1] for own in offers]


KINDS = {
    "int8": (lambda x: x.astype(np.int8), 0),
    "long": (lambda x: np.asarray(x.astype(object) * Fraction(1, 3) + 2**70), 0),
    "complex": (lambda x: x * 1j, 0),
    "close": (lambda x: x.astype(np.float32), 1),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, max_side=5), st.integers(0, 2**32))
def test_gluing_follows_its_definition(kind, data, shape, seed):
    (convert, atol), rng = KINDS[kind], np.random.default_rng(seed)
    whole = rng.integers(-50, 50, shape)
    regions = data.draw(st.lists(arrays.basic_indices(shape), min_size=1, max_size=5))
    regions += [...] * rng.integers(2)
    noise = rng.choice([0, 0.1, 0.6])
    patches = []
    for region in regions:
        own = whole[region]
        faults = rng.choice([-1, 1], own.shape) * (rng.random(own.shape) < noise)
        patches.append((region, convert(np.asarray(own + faults))))
    expected = by_definition(patches, shape, lambda a, b: abs(a - b) <= atol)
    if isinstance(expected, tuple):
        assert obstruction(sheaf.glue, patches, shape, atol=atol) == expected
    else:
        glued = sheaf.glue(patches, shape, atol=atol)
        assert glued.shape == shape and glued.dtype == patches[0][1].dtype
        assert glued.ravel().tolist() == expected


@pytest.mark.parametrize("shape", [(100_003,), (9001, 3), (3, 70_001), (40, 41, 42)])
def test_patches_larger_than_the_buffer(shape):
    whole = np.arange(math.prod(shape)).reshape(shape)
    regions = [s_[..., ::-2], s_[..., :-1], s_[::-1], s_[1:, ...]]
    patches = [(region, whole[region].copy(order="F")) for region in regions]
    assert (sheaf.glue(patches, shape) == whole).all()
    patches[3][1].flat[-2:] = -1
    index = (*(extent - 1 for extent in shape[:-1]), shape[-1] - 2)
    assert obstruction(sheaf.glue, patches, shape) == ("mismatch", index, (1, 3))


def test_one_compilation_serves_patches_of_every_shape():
    whole = np.arange(600, dtype=np.uint16).reshape(20, 30)
    before = tw.stats()
    regions = [s_[:n, :: n - 21] for n in range(1, 21)]
    sheaf.glue([(region, whole[region]) for region in regions], whole.shape)
    sheaf.glue([(s_[n], whole[0, n]) for n in range(7)], 7)
    after = tw.stats()
    assert after.compiles + after.cache_hits - before.compiles - before.cache_hits == 1
    assert after.launches - before.launches == 27


@pytest.mark.parametrize("options", [{}, {"rtol": 0.5, "atol": 1.7e308}])
def test_nan_and_infinities_agree_only_with_themselves(options):
    for a, b in itertools.product([np.nan, np.inf, -np.inf, 1e308], repeat=2):
        assert sheaf.compatible(stacked(a, b), 1, **options) == (str(a) == str(b))
    assert np.signbit(sheaf.glue(stacked(-0.0, 0.0), 1, **options))


def test_every_two_values_must_be_close_in_any_order():
    for values in itertools.permutations([100.0, 100.9, 101.8]):
        ends = tuple(sorted([values.index(100.0), values.index(101.8)]))
        assert obstruction(sheaf.glue, stacked(*values), 1, rtol=0.01) == ("mismatch", (0,), ends)
        assert sheaf.glue(stacked(*values), 1, rtol=0.02) == values[0]


def test_mixed_dtypes_lose_nothing():
    assert not sheaf.compatible(stacked(np.uint64(2**63), np.int64(2**63 - 1)), 1)
    assert not sheaf.compatible(stacked(np.float32(0.1), 0.1), 1)
    assert sheaf.glue([(s_[:2], [-1, 2**63 + 1]), (s_[2:], [])], 2).tolist() == [-1, 2**63 + 1]
    assert sheaf.glue(stacked(Fraction(4, 2), 2), 1) == 2
    assert sheaf.glue(stacked(2, 2.0), 1).dtype == np.float64
    for dtype in (bool, np.float16, ml_dtypes.bfloat16, np.complex64, ">i4"):
        glued = sheaf.glue([(s_[:], np.array([1, 0], dtype))] * 2, 2)
        assert glued.dtype.name == np.dtype(dtype).name and glued.tolist() == [1, 0]


@pytest.mark.parametrize(("p", "precision"), [(5, 4), (5, 40), (2**89 - 1, 4)])
def test_padic_numbers_agree_in_the_digits_that_both_know(p, precision):
    ring, x = exact.Padic(p, precision), 1 + 2 * p + 3 * p**2
    glued = sheaf.glue([(s_[:2], ring.array([-1, x])), (s_[1:], [x + ring.modulus, 7])], 3)
    assert glued.ring == ring and glued.residues.tolist() == [ring.modulus - 1, x, 7]

    vague, sharp = ring.array([x, x, x], precision=[0, 1, 2]), ring.array([x, x], precision=[3, 1])
    glued = sheaf.glue([(s_[:], vague), (s_[1:], sharp)], 3)
    assert glued.precision.tolist() == [0, 3, 2] and glued.residues.tolist() == [0, x, x % p**2]

    patches = [(s_[:], vague), (s_[1:], sharp), (1, ring.array(x + p))]
    assert obstruction(sheaf.glue, patches, 3) == ("mismatch", (1,), (1, 2))
    mended = sheaf.repair([*patches[:2], (s_[::-2], None)], 3)
    assert mended.sections[2][1].precision.tolist() == [2, 0]


def test_repair_fills_what_neighbours_cover_and_says_so():
    whole = np.arange(24).reshape(4, 6)
    regions = [s_[:, :2], s_[:, 2:4], s_[1, 4:0:-3], s_[:, 4:]]
    patches = [(region, whole[region]) for region in regions]
    patches[2] = regions[2], None
    assert obstruction(sheaf.glue, patches, whole.shape) == ("missing", (1, 1), (2,))
    mended = sheaf.repair(iter(patches), whole.shape)
    assert mended.filled == {2: (0, 3)} and mended.sections[2][1].tolist() == [10, 7]
    assert (sheaf.glue(mended.sections, whole.shape) == whole).all() and patches[2][1] is None
    assert sheaf.repair(mended.sections, whole.shape).filled == {}


def test_repair_refuses_to_guess():
    left, lost = (s_[:3], [0, 1, 2]), (s_[1:5], None)
    assert obstruction(sheaf.repair, [left, lost, (s_[4:], [4, 5])], 6) == ("missing", (3,), (1,))
    assert obstruction(sheaf.repair, [left], 4) == ("missing", (3,), ())
    found = obstruction(sheaf.repair, [left, lost, (s_[2:], [9, 3, 4])], 5)
    assert found == ("mismatch", (2,), (0, 2))


def test_an_obstruction_explains_itself_and_survives_pickling():
    with pytest.raises(tw.Error) as caught:
        sheaf.glue([(s_[:2], [1, 2]), (s_[1:], [10**5000, 3])], shape=(3,))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == "at index (1,), patch 0 has 2 but patch 1 has a very long number"
    assert (copy.kind, copy.index, copy.opens) == ("mismatch", (1,), (0, 1))


def test_nothing_to_glue():
    assert sheaf.glue([], (0, 3)).shape == (0, 3)
    assert sheaf.glue([(s_[:0], None), (0, 5)], 1) == 5
    assert obstruction(sheaf.glue, [], 2) == ("missing", (0,), ())
    assert sheaf.compatible([], 2, atol=1e-9)


@pytest.mark.parametrize(
    ("patches", "options", "error", "words"),
    [
        ([(s_[:], [1, 2])], {}, ValueError, r"patch 0 has values of shape \(2,\)"),
        ([(s_[:, :], [1])], {}, IndexError, "patch 0: too many indices"),
        ([(1, 1)], {}, IndexError, "out of bounds"),
        ([(s_[::0], [1])], {}, ValueError, "step cannot be zero"),
        ([([0], [1])], {}, TypeError, "slices and integers"),
        ([s_[:]], {}, TypeError, "must be a pair"),
        (stacked("a"), {}, TypeError, "exact numbers or floats"),
        ([(s_[:], np.ma.array([1]))], {}, TypeError, "masked"),
        (stacked(Fraction(1, 2), 0.5), {}, TypeError, "not float"),
        (stacked(2**53 + 1, 2.0**53), {}, ValueError, "rounded"),
        (stacked(1), {"atol": 1}, ValueError, "tolerance is for floats"),
        (stacked(1.0), {"rtol": np.nan}, ValueError, "rtol must"),
    ],
)
def test_bad_input(patches, options, error, words):
    with pytest.raises(error, match=words):
        sheaf.glue(patches, 1, **options)


def test_rings_do_not_mix():
    with pytest.raises(ValueError, match="mixed"):
        sheaf.glue([(0, exact.Padic(p, 3).array(1)) for p in (3, 5)], 1)


@pytest.mark.parametrize("other", [0.5, 0.5j])
def test_an_integer_is_not_rounded_to_suit_its_own_list(other):
    with pytest.raises(ValueError, match="9007199254740993 would be rounded"):
        sheaf.glue([(s_[:], [2**53 + 1, other])], shape=(2,))
    assert sheaf.glue([(s_[:], [2**53, other])], shape=(2,)).tolist() == [2**53, other]
