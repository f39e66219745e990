"""Checks of code about which nothing is known, as `tw.autotune` makes them."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.tuning import check
from tunewright.tuning.checking.copies import Copies
from tunewright.tuning.checking.validate import Expectation


def judged(run, reference, *args, **kwargs):
    return check(run, reference, args, kwargs, None)


def uniform(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.fixture(autouse=True)
def private_cache(tmp_path):
    with tw.settings(cache_dir=tmp_path, tune="auto", budget=0.2):
        yield


@pytest.mark.parametrize("error", [1.0, 1e-4])
def test_a_shared_buffer_hides_nothing(error):
    buffer = np.empty(100, np.float32)

    def adding(amount):
        return lambda x: np.add(x, amount, out=buffer)

    assert judged(adding(1), adding(1), uniform(100)).ok
    assert not judged(adding(1 + error), adding(1), uniform(100)).ok


def add_one(x, out):
    np.add(x, 1, out=out)


def skip_tail(x, out):
    whole = len(x) // 8 * 8
    np.add(x[:whole], 1, out=out[:whole])


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.complex128])
@pytest.mark.parametrize("stale", [np.s_[:], np.s_[8:]])
def test_an_output_that_holds_the_answer_must_still_be_written(dtype, stale):
    x, out = np.arange(10).astype(dtype), np.zeros(10, dtype)
    out[stale] = x[stale] + 1
    before = out.copy()
    assert judged(add_one, add_one, x, out=out).ok
    assert "kwargs['out'][8]" in judged(skip_tail, add_one, x, out=out).reason
    assert not judged(lambda x, out: None, add_one, x, out=out).ok
    assert np.array_equal(out, before)


@pytest.mark.parametrize("isolate", [False, True])
def test_a_stale_output_wins_nothing(isolate):
    tuned = tw.autotune([add_one, skip_tail], isolate=isolate)
    record = tuned.tune(np.ones(10), np.full(10, 2.0), budget=1.0)
    assert [each.status for each in record.benchmarks] == ["ok", "wrong"]


def test_candidates_get_the_true_values_of_what_is_read():
    x, indices, total = uniform(10), np.array([3, 1, 2]), np.ones(10, np.float32)
    seen = []

    def scatter(x, indices, total):
        seen.append((x.tolist(), indices.tolist(), total.tolist()))
        total[indices] += x[indices]

    assert judged(scatter, scatter, x, indices, total).ok
    assert len(seen) > 2 and all(each[1] == [3, 1, 2] for each in seen)
    assert seen[-1] == seen[0]


def test_a_result_shares_memory_as_the_references_does():
    x, out = uniform(9), np.zeros(9, np.float32)
    assert "shares memory with args[0]" in judged(lambda x: x, np.copy, x).reason
    assert judged(lambda x: x[::-1], np.flip, x).ok
    verdict = judged(lambda x, out: np.exp(x, out=out).copy(), np.exp, x, out=out)
    assert "no argument, and the reference's with kwargs['out']" in verdict.reason


@pytest.mark.parametrize(
    "blur",
    [
        lambda y: y.astype(np.float16).astype(np.float32),
        lambda y: y * np.float32(1.0001),
        lambda y: y * np.float32(1.0008),
    ],
)
def test_a_long_array_does_not_loosen_elementwise_work(blur):
    assert not judged(lambda x: blur(x * 2), lambda x: x * 2, uniform(10**6)).ok


def test_lack_of_time_loosens_nothing_elementwise_and_refuses_no_sum():
    x = uniform(10**6)

    def hurried(result, reference):
        copies = Copies((x,), None)
        expectation = Expectation(reference, Copies((x,), None), None, may_probe=lambda: False)
        return expectation.judge(result, copies, copies.changes())

    assert "no time" in hurried(x * np.float32(-1.0001), np.negative).reason
    assert hurried(x.sum() * np.float32(1.0001), np.sum).ok


def softmax(x, total=np.sum):
    return np.exp(x) / total(np.exp(x))


def one_by_one(x):
    return np.cumsum(x)[-1]


@pytest.mark.parametrize(
    ("run", "reference"),
    [
        (one_by_one, np.sum),
        (lambda x: np.cumsum(x, dtype=float).astype(x.dtype), np.cumsum),
        (lambda x: softmax(x, one_by_one), softmax),
        (lambda x: x - one_by_one(x) / x.size, lambda x: x - x.mean()),
        (lambda x: np.prod(1 + x[::-1] / 1e3 - 5e-4), lambda x: np.prod(1 + x / 1e3 - 5e-4)),
        (lambda x: np.fft.ifft(x).conj() * x.size, np.fft.fft),
        (lambda x: np.append(x, one_by_one(x)), lambda x: np.append(x, x.sum())),
        (lambda x: np.sin(x * 100 * 3), lambda x: np.sin(x * 300)),
    ],
)
def test_another_order_still_passes(run, reference):
    verdict = judged(run, reference, uniform(10**6))
    assert verdict.ok and verdict.largest_error > 0


def test_tensors_that_require_grad():
    torch = pytest.importorskip("torch")
    w = torch.linspace(-1, 1, 8, requires_grad=True)
    assert judged(lambda x: x.clamp(min=0), torch.relu, w).ok
    assert not judged(torch.abs, torch.relu, w).ok
    assert "requires_grad" in judged(lambda x: x.detach().relu(), torch.relu, w).reason
    assert "grad" in judged(lambda x: (x * 2).sum().backward(), lambda x: x.sum().backward(), w)[1]
    assert "shares memory" in judged(lambda x: x, torch.clone, w).reason
    assert w.grad is None
    with pytest.raises(tw.TuneError, match="inputs="):
        tw.autotune({"relu": torch.relu, "same": torch.relu}, name="inner node")(w * 2)


def test_bfloat16_tensors_have_their_own_tolerance():
    torch = pytest.importorskip("torch")
    x = torch.linspace(1, 2, 99).bfloat16()
    verdict = judged(lambda x: x * 3 / 7, lambda x: x / 7 * 3, x)
    assert verdict.ok and verdict.largest_error > 0
    assert not judged(lambda x: x / 2, lambda x: x / 7 * 3, x).ok
    assert "float32, not bfloat16" in judged(lambda x: x.float(), torch.clone, x).reason


async def later(n):
    return n


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (lambda n: (i for i in range(n)), "is a generator"),
        (later, "is a coroutine"),
        (lambda n: np.random.default_rng().random(n), "other results each time"),
    ],
)
def test_a_reference_that_cannot_be_compared_is_named(reference, cause):
    with pytest.raises(tw.TuneError, match=cause):
        tw.autotune({"one": reference, "other": reference}, name="incomparable")(3)
