"""The library's functions against NumPy, over dtypes, shapes and layouts, errors included."""

import itertools

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logsumexp

from tunewright.graph.nodes import topological_order
from tunewright.graph.tracing import library
from tunewright.graph.tracing.registry import HANDLERS
from tunewright.runtime.host_step import WrongGuess

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPES = [(), (1,), (7,), (0, 3), (3, 3), (4, 5), (2, 3, 4)]
DTYPES = ["f4", "f8", "i1", "i8", "?", "c16", "f2"]

EXACT = """
np.concatenate([a, b]); np.concatenate((a, b, a), -1); np.concatenate([a, b], None)
np.concatenate(a); np.concatenate([a, b], dtype='f4'); np.concatenate([a, [1, 2]])
np.concatenate([a]); np.concatenate([a[:0], b]); np.concatenate([a[:, :1], b], 1)
np.stack([a, b]); np.stack([a, b], -1); np.hstack([a, b]); np.vstack([a, b]); np.dstack([a, b])
np.column_stack([a, b]); np.append(a, b); np.append(a, b, 0); np.append(a, 1.5); np.unstack(a)
np.array([a, b]); np.array([[a, b], [b, a]], 'c16'); np.array([a.sum(), 1]); np.asarray((a, b))
np.r_[a, b]; np.r_[0, a, 1.5]; np.c_[a, b]; np.r_[1:4, a]; np.block([[a, b], [b, a]])
np.block([a, 1]); np.block([[a], [b]])
np.split(a, 2); np.split(a, [1, 3], -1); np.array_split(a, 3); np.hsplit(a, [1]); np.vsplit(a, 2)
np.dsplit(a, 2); np.atleast_1d(a); np.atleast_2d(a, b); np.atleast_3d(a)
np.pad(a, 2); np.pad(a, (0, 3), constant_values=(1, 2)); np.pad(a, ((1, 0), (2, 3)), 'edge')
np.pad(a, (9, 2), 'reflect'); np.pad(a, (3, 11), 'symmetric'); np.pad(a, (8, 10), 'wrap')
np.pad(a, 0); np.pad(a, -1); np.pad(a, 1, constant_values=2.5); np.pad(a, (1, 15), 'reflect')
np.fliplr(a); np.flipud(a); np.rot90(a); np.rot90(a, 2); np.rot90(a, -1, (-1, 0))
np.roll(a, 2); np.roll(a, -9, -1); np.roll(a, (1, 2), (0, 1)); np.roll(a, (1, 2), 0); np.roll(a, 0)
np.repeat(a, 2); a.repeat(3, -1); np.repeat(a, 0, 0); np.repeat(a, [2, 0, 1], 0); a.repeat(1)
np.repeat(a, -1); np.tile(a, 2); np.tile(a, (2, 1, 3)); np.tile(a, (1, 1)); np.tile(a, 0)
np.triu(a); np.tril(a, -1); np.triu(a, 2); np.diag(a); np.diag(a, 2); np.diag(a, -1)
np.diagonal(a); a.diagonal(1, -1, 0); np.diagonal(a, -9); np.trace(a); a.trace(-1, dtype='c16')
[x + 0 for x in np.broadcast_arrays(a, b[..., None])]; np.meshgrid(a, b)
np.meshgrid(a, b, a, indexing='ij'); np.meshgrid(a, b, sparse=True)
sliding_window_view(a, 2, -1); sliding_window_view(a, (2, 3))
sliding_window_view(a, (2, 2), (0, 0))
np.inner(a, b); np.kron(a, b); np.kron(a, b[0]); np.add.outer(a, b); np.cross(a[:3], b[:3], axis=0)
np.tensordot(a, b, a.ndim); np.tensordot(a, b, (0, 0)); np.tensordot(a, b, 0)
np.einsum('ij,kj', a, b); np.einsum('...i,...i', a, b); np.einsum('ii', a); np.einsum('ji', a)
np.einsum('ii->i', a); np.einsum('i...->...', a); np.einsum('ij,ik,kl->lj', a, b, a.T)
np.einsum('bij,bkj->kbi', a, b); np.einsum('i,j', a, b); np.einsum(',', a, b); np.einsum('ij->k', a)
np.einsum('ij,ij->j', a, b[:1]); np.einsum(a, [0, ...], b, [1, ...], [1, 0, ...])
np.einsum('ij,kl->', a, b); np.einsum('ijk,ljk', a, b, optimize=True); np.einsum('i,i', a, b[:2])
np.cumsum(a); a.cumsum(-1); np.cumprod(a, 0); np.cumsum(a, 0, 'c16'); np.nancumsum(a)
np.maximum.accumulate(a); np.logical_or.accumulate(a, -1); np.add.accumulate(a, None)
np.diff(a); np.diff(a, 2, 0); np.diff(a, prepend=0); np.diff(a, append=b); np.diff(a, 0)
np.gradient(a); np.gradient(a, 0.5, axis=-1, edge_order=2); np.trapezoid(a); np.trapezoid(a, b)
np.ptp(a); np.ptp(a, 0, keepdims=True); np.isclose(a, b); np.isclose(a, 1, atol=1, equal_nan=True)
np.select([a > 0, b > 0], [a, 2], -1); np.select([a > 0], [b]); np.polyval([1, 2, 3], a)
np.polyval(a, b); np.convolve(a, b); np.convolve(a, b[:4], 'same'); np.convolve(a[:3], b, 'valid')
np.correlate(a, b[:4]); np.correlate(a[:4], b, 'same'); np.correlate(a[:2], b, 'full')
np.convolve(np.tile(a, 5), np.tile(b, 3), 'same'); np.fft.fftshift(a); np.fft.ifftshift(a, -1)
np.linalg.multi_dot([a, b.T, a, b.T]); np.linalg.matrix_power(a, 5); np.linalg.matrix_power(a, 0)
np.linalg.matmul(a, b); np.linalg.cross(a, b); np.linalg.diagonal(a)
np.linalg.tensordot(a, b, axes=0); np.linalg.matrix_transpose(a)
"""

ROUNDED = """
np.linalg.norm(a); np.linalg.norm(a, axis=-1, keepdims=True); np.linalg.norm(a, 1)
np.linalg.norm(a, np.inf); np.linalg.norm(a, -1, (-1, 0)); np.linalg.norm(a, 3, 0)
np.linalg.norm(a, 0); np.linalg.norm(a, 'fro'); np.linalg.vector_norm(a, ord=1, keepdims=True)
np.linalg.matrix_norm(a); np.linalg.outer(a, b); np.linalg.trace(a); np.sinc(a / 4)
np.average(a); np.average(a, 0, returned=True); np.average(a, -1, abs(b) + 1, True)
np.average(a, 0, np.arange(1, len(a) + 1), keepdims=True); np.cov(a); np.cov(a, b, False, ddof=0)
np.corrcoef(a); np.corrcoef(a, b)
"""

WITH_NAN = """
np.nansum(a); np.nanprod(a, 0); np.nanmax(a, -1); np.nanmin(a); np.nanmean(a, 0)
np.nanvar(a, -1, ddof=1); np.nanstd(a, keepdims=True); np.nan_to_num(a); np.nancumprod(a, 0)
np.nan_to_num(a, nan=1, posinf=2, neginf=-3); np.nan_to_num(a, False); np.convolve(b, a[:3])
scipy.special.softmax(a, -1); scipy.special.log_softmax(a); logsumexp(a); logsumexp(a, 0)
logsumexp(a, -1, keepdims=True); scipy.special.logit(a / 3); scipy.special.xlogy(a, b)
scipy.special.xlog1py(b, a); np.isposinf(a); np.isneginf(a)
"""

CREATED = """
np.arange(5); np.arange(9, -4, -3); np.arange(3, 3); np.arange(7, dtype='u1'); np.arange(0, 5, 0)
np.arange(0.1, 700, 0.1); np.arange(-0.0, 5000); np.arange(0.3, 900, 0.17, dtype='f4')
np.arange(6000, dtype='f4'); np.arange(0, 3, 0.5, dtype=int); np.arange(np.float32(4.5))
np.arange(300, dtype='i1'); np.arange(stop=4); np.arange(n); np.arange(n, n + 4); np.arange(t, 9)
np.linspace(0, 1); np.linspace(0.1, 7.3, 5001); np.linspace(-3, t, 11, False, True)
np.linspace(t, t, 4); np.linspace(0, n, 7, dtype=int); np.linspace(t, 1, 1); np.linspace(0, 1, -1)
np.linspace(0.1, np.float32(t), 99); np.linspace(np.float32(t), 9.3, 5000)
np.linspace(0, 5e-324 * n, 9); np.linspace(0, 1j, 3)
np.eye(3); np.eye(3, 5, n - 2, 'i1'); np.eye(0); np.eye(-1); np.identity(n, bool); np.tri(4, 3, -1)
np.indices((2, n)); np.indices((2, 3), 'f4', True); np.mgrid[:n]; np.mgrid[0:1:5j, 1:n]
np.ogrid[:3, 0:1:0.25]; np.mgrid[:2, :3, :4]; np.meshgrid(np.arange(2), np.arange(n))
[int(k) for k in np.arange(n)]; np.arange(n).tolist(); np.eye(n)[np.arange(n)[::-1]]
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def function_of(parameters, expression):
    scope = {"np": np, "scipy": scipy, "logsumexp": logsumexp}
    return eval(
        f"lambda {parameters}: {expression}",
        scope | {sliding_window_view.__name__: sliding_window_view},
    )


def operands(*, with_nan=False):
    rng = np.random.default_rng(0)
    for count, (shape, dtype) in enumerate(itertools.product(SHAPES, DTYPES)):
        a, b, imaginary = (rng.integers(-2, 3, shape) for _ in range(3))
        a = np.array(a + 1j * imaginary if dtype == "c16" else a, dtype, order="CF"[count % 2])
        if with_nan and a.dtype.kind in "fc":
            a[rng.random(shape) < 0.3] = rng.choice([np.nan, np.nan, np.inf, -np.inf])
        yield a, np.array(b, "i2" if count % 3 == 0 else dtype)


def compare(check, expression, ulps, **options):
    function, compared = function_of("a, b", expression), []
    for a, b in operands(**options):
        print(a.dtype, b.dtype, a.shape, a.flags.c_contiguous)
        is_common = a.dtype == b.dtype == np.float32 and a.size > 1
        compared.append(check(function, a, b, ulps=ulps, may_refuse=not is_common))
    return any(compared)


ALWAYS_WRONG = ["np.pad(a, -1)", "np.einsum('ij->k', a)"]
try:
    np.repeat([], -1)
except ValueError:  # Newer NumPy refuses it even for an empty array.
    ALWAYS_WRONG.append("np.repeat(a, -1)")
if not hasattr(np, "unstack"):
    ALWAYS_WRONG.append("np.unstack(a)")


@pytest.mark.parametrize("expression", cases(EXACT))
def test_whole_numbers_give_equal_results(check, expression):
    # A sum of products starts from +0 in some of NumPy's loops, and from its first term in others.
    sums = any(word in expression for word in ("einsum", "convolve", "correlate"))
    assert compare(check, expression, 1e-3 if sums else 0) != (expression in ALWAYS_WRONG)


@pytest.mark.parametrize("expression", cases(ROUNDED))
def test_statistics(check, expression):
    assert compare(check, expression, 4)


@pytest.mark.parametrize("expression", cases(WITH_NAN))
def test_nan_and_infinities(check, expression):
    assert compare(check, expression, 4, with_nan=True)


@pytest.mark.parametrize("expression", cases(CREATED))
def test_creation_is_exact(check, expression):
    is_wrong = expression in ("np.arange(0, 5, 0)", "np.linspace(0, 1, -1)", "np.eye(-1)")
    assert check(function_of("n, t", expression), 3, 0.7) != is_wrong


def nodes_of(run):
    return topological_order(run.trace.outputs)


@pytest.mark.parametrize(
    "expression", ["np.arange(1e7)", "np.linspace(0, 1, 10**7)", "np.eye(9999)"]
)
def test_large_arrays_take_no_memory(traced, expression):
    assert not traced(function_of("", expression)).trace.captured


def test_end_points_are_run_time_values(traced):
    def ranges(start, stop):
        return np.linspace(start, stop, 9), np.arange(start, start + 4.5)

    run = traced(ranges, 0.5, 2.0)
    for ours, theirs in zip(run(-1.3, 7.7), ranges(-1.3, 7.7), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_logit_and_logsumexp_keep_their_relative_accuracy(traced, dtype):
    def both(p, x):
        return scipy.special.logit(p), logsumexp(x, -1)

    steps = np.geomspace(1e-7, 0.49, 500)
    p = np.concatenate([0.5 + steps, 0.5 - steps, steps, 1 - steps]).astype(dtype)
    x = np.stack([0 * steps, -120 * steps], -1).astype(dtype)
    for ours, theirs in zip(
        traced(both, p, x)(p, x), both(p.astype("f8"), x.astype("f8")), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=4 * np.finfo(dtype).eps)


def test_einsum_contracts_in_the_cheapest_order(traced):
    matrix, vector = np.ones((50, 50)), np.ones(50)
    run = traced(lambda a, b, v: np.einsum("ij,jk,k", a, b, v), matrix, matrix.copy(), vector)
    assert [node.size for node in nodes_of(run) if node.op == "matmul"] == [50, 50]


def test_weights_that_sum_to_zero_are_left_to_numpy(traced):
    run = traced(lambda x, w: np.average(x, weights=w), np.ones(2), np.ones(2))
    with pytest.raises(WrongGuess):
        run(np.ones(2), np.array([1.0, -1.0]))


@pytest.mark.parametrize("module", library.INDEXING)
def test_each_indexing_module_defines_just_the_names_that_load_it(module):
    full_name = f"tunewright.graph.tracing.{module}"
    __import__(full_name)
    defined = {name for name, handler in HANDLERS.items() if handler.__module__ == full_name}
    assert defined == set(library.INDEXING[module])


@pytest.mark.parametrize("topic", library.TOPICS)
def test_each_topic_defines_the_names_that_load_it(topic):
    __import__(f"{library.__name__}.{topic}")
    for name in library.TOPICS[topic]:
        assert getattr(HANDLERS[name], "func", None) is not library._load_and_call, name
