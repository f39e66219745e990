"""Matrix products under both strategies, their certificates, and the tuner's choice."""

import ast
import dataclasses
import gc
import inspect
import random
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tunewright as tw
from benchmarks.exact.padic_patterns import PATTERNS, operands
from tunewright.exact import Padic, check_certificate, matmul
from tunewright.exact.padic.skip import checker, cover

DENSE, SKIP = "dense-baseline", "padic-valuation-skip"
RINGS = [Padic(5, 4), Padic(2, 63), Padic(3, 39), Padic(2, 64), Padic(5, 55), Padic(4194301, 4)]


def in_python(a, b):
    return (a.residues.astype(object) @ b.residues.astype(object)) % a.ring.modulus


@pytest.fixture
def finest_cover(monkeypatch):
    """Only terms cost anything, so small matrices are cut into as many boxes as large ones."""
    prices = cover.prices
    monkeypatch.setattr(cover, "prices", lambda modulus: prices(modulus) * [1, 0, 0, 1e-9])


@pytest.mark.parametrize("ring", [*RINGS, Padic(3, 300)], ids=repr)
def test_worst_case_residues(ring):
    m = ring.modulus
    for x, y in (m - 1, m - 1), (m // 2, m // 2 + 1), (m // ring.p, m - ring.p), (1, m - 1):
        a, b = ring.array(np.full((20, 31), x, object)), ring.array(np.full((31, 20), y, object))
        for strategy in DENSE, SKIP:
            assert (matmul(a, b, strategy).residues == 31 * x * y % m).all()


@pytest.mark.usefixtures("finest_cover")
@pytest.mark.parametrize("ring", RINGS, ids=repr)
@pytest.mark.slow
def test_any_valuations(ring):
    @settings(max_examples=6, deadline=None, derandomize=True)
    @given(st.integers(0, 2**32), st.integers(1, 3))
    def check(seed, groups):
        draw, levels = random.Random(seed), np.random.default_rng(seed)
        i, k, j = (levels.integers(0, groups, draw.randint(1, 24)) for _ in range(3))
        matrices = []
        for index in np.ix_(i, k), np.ix_(k, j):
            floors = levels.integers(0, ring.precision + 1, (groups, groups))[index]
            entries = [draw.randrange(ring.modulus) * ring.p ** int(n) for n in floors.flat]
            matrices.append(ring.array(entries).reshape(floors.shape))
        a, b = matrices
        found = matmul(a, b, SKIP)
        assert found.residues.tolist() == in_python(a, b).tolist()
        assert check_certificate(found.certificate, a, b)

    check()


@pytest.mark.parametrize("ring", [RINGS[0], RINGS[4]], ids=repr)
@pytest.mark.parametrize("strategy", [None, SKIP])
def test_shapes_are_numpys(ring, strategy):
    pairs = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 2)), ((2, 2, 3), (3, 2))]
    pairs += [((2, 1, 2, 3), (2, 3, 2)), ((2, 0), (0, 3)), ((0, 3), (3, 2)), ((0, 2, 3), (0, 3, 2))]
    for shapes in pairs:
        a, b = (ring.array(np.random.default_rng(0).integers(-99, 99, s)) for s in shapes)
        found = matmul(a, b, strategy)
        assert np.array_equal(found.residues, in_python(a, b))
        assert found.certificate is None or check_certificate(found.certificate, a, b)


@pytest.mark.parametrize("ring", [RINGS[0], RINGS[4]], ids=repr)
@pytest.mark.parametrize("strategy", [DENSE, SKIP])
def test_precision_is_that_of_the_terms(ring, strategy):
    draw = np.random.default_rng(0)
    x, y = draw.integers(1, 999, (2, 3, 3)) * 5 ** draw.integers(0, 3, (2, 3, 3))
    a, b = (ring.array(z, precision=draw.integers(1, 5, (3, 3))) for z in (x, y))
    terms, found = a[:, :, None] * b, matmul(a, b, strategy)
    assert np.array_equal(found.precision, terms.precision.min(axis=1))
    assert np.array_equal(found.precision, terms.sum(axis=1).precision)
    assert np.array_equal(found.residues, x @ y % 5**found.precision)


@pytest.mark.usefixtures("finest_cover")
@pytest.mark.parametrize("ring", [Padic(5, 4), Padic(2, 20)], ids=repr)
@pytest.mark.parametrize("pattern", [name for name in PATTERNS if name != "uniform"])
def test_the_groups_are_found_however_they_are_shuffled(ring, pattern):
    a, b = operands(ring, pattern, 512, shuffled=True)
    certificate = matmul.plan(a, b, SKIP).certificate
    assert certificate.terms_skipped > 0.8 * certificate.terms
    assert check_certificate(certificate, a, b)


@pytest.fixture(scope="module", params=[Padic(5, 4), Padic(5, 30)], ids=repr)
def skipped(request):
    a, b = operands(request.param, "inner index", 256, shuffled=True)
    return a, b, matmul(a, b, SKIP)


def test_the_skip_gives_the_dense_product(skipped):
    a, b, found = skipped
    dense = matmul(a, b, DENSE)
    assert (found == dense).all()
    assert dense.certificate is None
    assert found.certificate.terms_skipped == 256 * 230 * 256
    assert found.certificate.bounds[found.certificate.skipped].min() >= a.ring.precision


@pytest.mark.parametrize(
    ("field", "tamper", "words"),
    [
        ("terms_skipped", lambda n: n + 1, "claims"),
        ("skipped", np.ones_like, "is skipped, but its bound"),
        ("skipped", lambda flags: flags[..., None], "numbers of groups"),
        ("left_bounds", lambda bounds: np.maximum(bounds, 1), r"a["),
        ("right_bounds", lambda bounds: np.maximum(bounds, 1), r"b["),
        ("right_bounds", lambda bounds: bounds - 1, "not between"),
        ("left_bounds", lambda bounds: bounds + 0.5, "must be integers"),
        ("inner_groups", lambda groups: np.roll(groups, 1), "below its bound"),
        ("row_groups", lambda groups: groups - 1, "no group"),
        ("column_groups", lambda groups: groups[1:], "other shapes"),
        ("precision", lambda digits: digits - 1, "another ring"),
    ],
)
def test_a_tampered_certificate_is_rejected(skipped, field, tamper, words):
    a, b, found = skipped
    honest = found.certificate
    forged = dataclasses.replace(honest, **{field: tamper(getattr(honest, field))})
    verdict = check_certificate(forged, a, b)
    assert not verdict
    assert words in verdict.reason


def test_a_certificate_does_not_hold_once_one_entry_changes(skipped):
    a, b, found = skipped
    k = int(np.argmax(b.valuation().min(axis=1)))
    bump = np.zeros(b.shape, int)
    bump[k, 200] = 1
    assert f"b[{k}, 200]" in check_certificate(found.certificate, a, b + bump).reason
    assert (matmul(a, b + bump, SKIP) == found + a[:, k, None] * bump[k]).all()


def test_the_checker_takes_the_operands_that_the_product_took(skipped):
    a, b, found = skipped
    assert check_certificate(found.certificate, a.residues, b)
    assert not check_certificate(found.certificate, a, b.residues + 1)
    with pytest.raises(TypeError, match="p-adic arrays"):
        check_certificate(found.certificate, a.residues, b.residues)


def test_the_checker_shares_no_code_with_the_planner():
    nodes = ast.walk(ast.parse(inspect.getsource(checker)))
    imports = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
    assert imports
    assert not any("tunewright" in each or "from ." in each for each in imports)


def test_a_plan_lists_its_obligations(skipped):
    plan = matmul.plan(*skipped[:2], SKIP)
    assert not any(each.blocks for each in plan.obligations)
    assert "adds valuations" in str(plan)
    assert {each.evidence for each in plan.obligations} >= {"tested", "checked at run time"}
    assert "valuations" not in str(matmul.plan(*skipped[:2], DENSE))


@pytest.mark.usefixtures("empty_cache")
def test_each_valuation_profile_has_its_own_record():
    ring = Padic(5, 27)
    uniform, sparse = (operands(ring, name, 256, shuffled=True) for name in ("uniform", "rows"))
    assert [matmul.plan(*pair).strategy for pair in (uniform, sparse)] == [DENSE, SKIP]
    with tw.settings(tune="cache-only"):
        record = matmul.tune(*uniform, budget=20)
        assert (record.source, record.declared) == ("measured", DENSE)
        assert {each.name: each.status for each in record.benchmarks} == {DENSE: "ok", SKIP: "ok"}
        again = matmul.plan(*operands(ring, "uniform", 256, shuffled=False, seed=1)).record
        assert (again.key, again.source) == (record.key, "cache")
        assert matmul.plan(*sparse).record.source == "declared"
        assert (sparse[0] @ sparse[1]).certificate is not None


@pytest.mark.parametrize("strategy", [None, DENSE, SKIP])
def test_operands_are_freed_without_the_collector(skipped, strategy):
    matmul(*skipped[:2], strategy)  # Compiling leaves garbage of its own.
    gc.disable()
    try:
        a, b = skipped[0] + 0, skipped[1][:]
        matmul(a, b, strategy)
        remains = weakref.ref(a._elements), weakref.ref(b._elements)
        del a, b
        assert [each() for each in remains] == [None, None]
    finally:
        gc.enable()
