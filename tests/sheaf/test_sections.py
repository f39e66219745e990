import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright import exact
from tunewright.sheaf import Obstruction, Sheaf, Site

# A circle of two arcs, which meet in two places.
OPENS = ["circle", "north", "south", "east", "west"]
INCLUSIONS = [
    *itertools.product(["north", "south"], ["circle"]),
    *itertools.product(["east", "west"], ["north", "south"]),
]
SITE = Site(OPENS, INCLUSIONS, {"circle": ["north", "south"]})
SIZES = {"circle": 4, "north": 3, "south": 3, "east": 1, "west": 1}
MAPS = {
    ("circle", "north"): np.s_[:3],
    ("circle", "south"): [2, 3, 0],
    ("north", "east"): [0],
    ("north", "west"): [-1],
    ("south", "east"): [False, False, True],
    ("south", "west"): [0],
}
CIRCLE = Sheaf(SITE, SIZES, MAPS)


def obstruction(call, *args):
    with pytest.raises(Obstruction) as caught:
        call(*args)
    return caught.value.kind, caught.value.index, caught.value.opens


def test_a_site_answers_from_what_follows():
    assert SITE.is_inside("east", "circle") and not SITE.is_inside("north", "south")
    assert SITE.overlap("north", "south") == ("east", "west")
    assert SITE.overlap("circle", "north") == ("north",) and SITE.overlap("east", "west") == ()
    assert SITE.lacking("circle", ["north", "east"]) == ("south",)
    assert SITE.lacking("north", ["east", "west"]) == ("north",)
    nested = Site("XABab", ["AX", "BX", "aA", "bA"], {"X": "AB", "A": "ab"})
    assert nested.lacking("X", "abB") == () and nested.lacking("X", "aB") == ("A",)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["XX"], "listed twice"),
        (["X", ["AX"]], "'A' is not an open"),
        (["XAB", ["AX", "BA", "XB"]], "circle"),
        (["XA", [], {"X": "A"}], "'A' is not inside 'X'"),
        (["XABC", ["AX", "BX", "CX"], {"X": "AB"}], "must cover 'C'"),
    ],
)
def test_the_laws_of_a_site(arguments, words):
    with pytest.raises(ValueError, match=words):
        Site(*arguments)


@pytest.mark.parametrize(
    ("sizes", "maps", "error", "words"),
    [
        ({}, {("north", "north"): [1, 0, 2]}, ValueError, "not the identity"),
        ({}, {("circle", "east"): [1]}, ValueError, "do not compose.*directly"),
        ({}, {("circle", "south"): [0, 3, 2]}, ValueError, "through 'north'.*through 'south'"),
        ({"circle": 5}, {}, ValueError, "not unique: entry 4"),
        ({"circle": 3}, {("circle", "south"): [2, 1, 0]}, ValueError, "can fail.*entry 1"),
        ({}, {("north", "west"): None}, ValueError, "no restriction map leads from 'north'"),
        ({}, {("east", "north"): [0]}, ValueError, "not inside"),
        ({}, {("circle", "south"): [2, 2, 0]}, ValueError, "twice"),
        ({}, {("circle", "south"): [2]}, ValueError, "picks 1 entries, not 3"),
        ({}, {("north", "east"): [3]}, IndexError, "from 'north' to 'east'"),
        ({}, {("north", "east"): abs}, TypeError, "list of positions"),
        ({"pole": 1}, {}, ValueError, "'pole'"),
        ({"east": -1}, {}, ValueError, "negative"),
    ],
)
def test_the_laws_of_a_sheaf(sizes, maps, error, words):
    maps = {pair: picks for pair, picks in (MAPS | maps).items() if picks is not None}
    with pytest.raises(error, match=words):
        Sheaf(SITE, SIZES | sizes, maps)


@pytest.mark.parametrize(
    "make", [np.asarray, lambda x: x * Fraction(1, 7), lambda x: x / 3, exact.Padic(5, 4).array]
)
def test_a_section_is_the_gluing_of_its_restrictions(make):
    whole = make(np.arange(8).reshape(4, 2))
    sections = {name: CIRCLE.restrict(whole, "circle", name) for name in OPENS[1:]}
    assert (sections["west"] == whole[2:3]).all()
    assert (CIRCLE.glue(sections) == whole).all()
    sections["south"] = sections["south"] + [[0, 1], [1, 1], [0, 1]]
    assert not CIRCLE.compatible(sections)
    assert obstruction(CIRCLE.glue, sections) == ("mismatch", (0, 1), ("north", "south"))


def test_a_missing_section_is_named_and_filled_only_if_it_is_covered():
    assert CIRCLE.compatible({"north": [1, 2, 3]})
    for call in (CIRCLE.glue, CIRCLE.repair):
        assert obstruction(call, {"north": [1, 2, 3]}) == ("missing", (3,), ("south",))
    site = Site("XABab", ["AX", "BX", "aA", "bA", "aB", "bB"], {"X": "AB"})
    maps = {("X", "A"): [0, 1, 2], ("X", "B"): [1, 0], ("A", "a"): [0], ("A", "b"): [1]}
    maps |= {("B", "a"): [1], ("B", "b"): [0]}
    twisted = Sheaf(site, {"X": 3, "A": 3, "B": 2, "a": 1, "b": 1}, maps)
    assert obstruction(twisted.glue, {"A": [5, 6, 7]}) == ("missing", (0,), ("B",))
    sections, filled = twisted.repair({"A": [5, 6, 7]})
    assert filled == {"B": ("A",)} and sections["B"].tolist() == [6, 5]
    assert twisted.glue(sections).tolist() == [5, 6, 7]


POINTS = st.lists(st.integers(0, 5), unique=True, max_size=5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(POINTS, unique_by=frozenset, max_size=6), st.integers(0, 6))
def test_functions_glue_just_when_their_opens_hold_every_point(opens, count):
    functions = Sheaf.of_functions({"all": range(6), **dict(enumerate(opens))})
    sections = {name: [10 * x for x in points] for name, points in enumerate(opens[:count])}
    if set().union(*opens[:count]) == set(range(6)):
        assert functions.glue(sections).tolist() == [0, 10, 20, 30, 40, 50]
        mended = functions.repair(dict.fromkeys(range(len(opens))) | sections)
        assert [list(mended.sections[n]) for n in range(len(opens))] == [
            [10 * x for x in points] for points in opens
        ]
    else:
        kind, (point,), (name,) = obstruction(functions.glue, sections)
        assert kind == "missing" and name not in sections
        assert all(point not in points for points in opens[:count])


def test_gluing_over_a_smaller_open():
    functions = Sheaf.of_functions({"A": "xyz", "B": "zw", "left": "yx"})
    assert functions.site.overlap("A", "B") == ("A & B",)
    assert functions.glue({"left": [2, 1], "A & B": [3]}, over="A").tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="name the one"):
        functions.glue({"A": [1, 2, 3]})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: CIRCLE.glue({"north": [1, 2]}), ValueError, "has 3 entries"),
        (lambda: CIRCLE.glue({"pole": [1]}), ValueError, "not an open"),
        (lambda: CIRCLE.glue({"south": None}, "north"), ValueError, "not inside"),
        (lambda: CIRCLE.glue({"east": [1], "west": [[1]]}), ValueError, "differ in shape"),
        (lambda: CIRCLE.glue([1, 2]), TypeError, "dict"),
        (lambda: CIRCLE.restrict([1], "east", "north"), ValueError, "not inside"),
        (lambda: Sheaf.of_functions({"A": "xx"}), ValueError, "twice"),
        (lambda: Sheaf.of_functions({"A": "xy", "B": "yx"}), ValueError, "same points"),
        (lambda: Sheaf.of_functions({"A": {1, 2}}), TypeError, "need an order"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
