import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special

import tunewright as tw
from tunewright.graph.tracing import trace

RNG = np.random.default_rng(0)
WIDE, ROW = RNG.random((70, 90)), RNG.random(5000).astype(np.float32)
SQUARE = RNG.random((70, 70)) + 70 * np.eye(70)

CASES = {
    "sort": (lambda x: np.sort(x * 2, axis=0) + 1, WIDE),
    "flat sort": (lambda x: np.sort(-x, axis=None), WIDE),
    "argsort": (lambda x: x.T.argsort(kind="stable") * 2, WIDE),
    "partition": (lambda x: np.partition(x + 1, 40)[:, 40], WIDE),
    "median": (lambda x: x - np.median(x, axis=1, keepdims=True), WIDE),
    "scalar median": (lambda x: np.median(x * x), ROW),
    "percentile": (lambda x: np.percentile(x, [10, 50, 90], axis=0) * 2, WIDE),
    "weak quantile": (lambda x, q: np.quantile(x, q), ROW, 0.25),
    "searchsorted": (lambda x: np.searchsorted(np.sort(x), x[:77] / 2), ROW),
    "interp": (lambda x: np.interp(x, [0, 0.5, 1], [1, 2, 0]), WIDE),
    "histogram": (lambda x: np.histogram(x, bins=11), WIDE),
    "edges": (lambda x, edges: np.histogram(x, edges), WIDE, np.linspace(0, 1, 20)),
    "lexsort": (lambda a, b: np.lexsort((a, b + 2**60)), ROW, np.arange(5000) % 7),
    "dct": (lambda x: scipy.fft.dct(x + 1, norm="ortho"), WIDE),
    "triangular": (lambda a, b: scipy.linalg.solve_triangular(a, b, lower=True), SQUARE, WIDE),
    "solve": (lambda a, b: np.linalg.solve(a + 1, b) * 2, SQUARE, WIDE),
    "inv": (lambda a: np.linalg.inv(a).T, SQUARE),
    "cholesky": (lambda a: np.linalg.cholesky(a + a.T), SQUARE),
    "eigh": (lambda a: np.linalg.eigh(a + a.T).eigenvalues, SQUARE),
    "svd": (lambda x: tuple(np.linalg.svd(x, full_matrices=False)), WIDE),
    "qr": (lambda x: np.linalg.qr(x.T), WIDE),
    "det": (lambda a: np.linalg.det(a / 64), SQUARE),
    "fft": (lambda x: np.fft.irfft(np.fft.rfft(x) * 2, n=90), WIDE),
    "fft2": (lambda x: np.abs(np.fft.fft2(x)), WIDE),
    "ufunc": (lambda x: scipy.special.gammaln(x + 1) * 2, ROW),
    "two results": (lambda x: scipy.special.sici(x * 4), WIDE),
}


def assert_close(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    tolerance = 1e-5 if expected.dtype == np.float32 else 1e-11
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_it_is_a_step_of_the_plan(name):
    function, *args = CASES[name]
    assert trace(function, args, None).host_steps
    compiled, before = tw.jit(function), tw.stats().fallbacks
    with pytest.warns(tw.FallbackWarning, match="one step"):
        assert_close(compiled(*args), function(*args))
    assert_close(compiled(*args), function(*args))
    assert tw.stats().fallbacks == before


def centred(x):
    y = np.exp(x) + 1
    middle = np.median(y)
    return (y - middle) ** 2


def test_the_plan_lists_it_and_strict_refuses_it():
    plan = tw.jit(centred).plan(WIDE)
    [fallback] = plan.fallbacks
    assert fallback.location.text() == "middle = np.median(y)"
    assert len(plan.kernels) == 2
    with pytest.raises(tw.CompileError, match=r"np\.median"):
        tw.jit(centred, strict=True)(WIDE)


def test_it_warns_once():
    compiled = tw.jit(centred)
    with pytest.warns(tw.FallbackWarning) as caught:
        for x in (WIDE, WIDE, WIDE[1:]):
            compiled(x)
    assert len(caught) == 1


@pytest.mark.gpu("webgpu")
def test_it_runs_beside_a_device():
    with pytest.warns(tw.FallbackWarning, match="one step"):
        got = tw.jit(centred)(tw.to_device(ROW, "webgpu"))
    assert_close(np.asarray(got), centred(ROW))


def test_a_call_on_constants_is_folded():
    function = lambda x: x + np.sort(np.arange(90.0)[::-1])  # noqa: E731
    assert_close(tw.jit(function, strict=True)(WIDE), function(WIDE))


def test_sorting_in_place_is_a_write():
    def function(x):
        x[1:].sort(axis=0)
        return x[1] * 2

    ours, theirs = WIDE.copy(), WIDE.copy()
    with pytest.warns(tw.FallbackWarning, match="one step"):
        assert_close(tw.jit(function)(ours), function(theirs))
    assert_close(ours, theirs)


def written_before(a, x):
    x += 1
    return np.linalg.inv(a)


def written_after(a, x):
    inverse = np.linalg.inv(a)
    x += 1
    return inverse


def unused(a, x):
    np.linalg.cholesky(a)
    return x + 1


def caught(a, x):
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return x + 1


@pytest.mark.parametrize("size", [5, 1 << 17])
@pytest.mark.parametrize("function", [written_before, written_after, unused, caught])
def test_an_error_ends_the_call_as_in_numpy(function, size):
    def outcome(run, a):
        x = np.zeros(size)
        try:
            return run(a, x).tolist(), x.tolist()
        except np.linalg.LinAlgError as error:
            return str(error), x.tolist()

    compiled = tw.jit(function)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tw.FallbackWarning)
        for a in (np.eye(3), np.zeros((3, 3)), np.eye(3), np.zeros((3, 3))):
            assert outcome(compiled, a) == outcome(function, a)


def test_shapes_are_found_without_the_work():
    huge = np.broadcast_to(np.float32(1), (300_000, 200_000))
    traced = trace(lambda x: np.linalg.svd(x, full_matrices=False), [huge], None)
    shapes = [(300_000, 200_000), (200_000,), (200_000, 200_000)]
    assert [node.shape for node in traced.outputs] == shapes


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_a_failed_guess_leaves_the_call_to_numpy(device):
    def count(labels, calls):
        counts = np.bincount(labels * 2, minlength=8)
        calls += 1
        return counts

    compiled, calls = tw.jit(count, device=device), np.zeros(1, np.int32)
    for most in (3, 9, 3, 9, 3):
        labels = np.array([0, most, 2], np.int32)
        assert_close(compiled(labels, calls), np.bincount(labels * 2, minlength=8))
    assert calls == 5
