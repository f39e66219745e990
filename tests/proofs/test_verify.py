"""Right code is proved, and what cannot be decided is not."""

import subprocess
import sys

import numpy as np
import pytest

import tunewright as tw
from tests.proofs.subjects import (
    AVX2,
    AVX512,
    EXAMPLES,
    PRODUCT,
    TARGETS,
    claims,
    example,
    finding,
    operands,
    zeros,
)
from tunewright.backends.cpu.backend import CpuBackend

NUMBERED = [path.stem[3:] for path in sorted(EXAMPLES.glob("[0-9][0-9]_*.py"))]
INDEXED_BY_DATA = {"histogram": ["counts"], "sparse_matvec": ["entries", "columns", "x"]}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NUMBERED)
def test_examples(name, target):
    kernel, make_arguments = example(name)
    certificate = tw.verify(kernel, *make_arguments(), target=target)
    open_claims = [f"every access to {x} is in bounds" for x in INDEXED_BY_DATA.get(name, [])]
    assert claims(certificate, "unknown") == open_claims
    assert not claims(certificate, "refuted")
    assert certificate.ok == bool(certificate) == (not open_claims)
    assert any("never write the same" in claim for claim in claims(certificate, "proved"))


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def smooth(x):
    x[1:-1, 1:-1] = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, 2:]) / 3


def narrow_product(a, b):
    return a.astype(np.int32) @ b.astype(np.int32)


BYTES = zeros(300, 300, dtype=np.int8)
# A function, its arguments, and words that show that the case is the one meant.
FUNCTIONS = {
    "broadcast": (lambda x, y: x * y + 1, [zeros(100, 70), zeros(70)], "access to y is in bounds"),
    "blocked": (lambda a, b: a @ b, operands(500, 3000, 555)[:2], "reduction_block"),
    "split": (lambda a, b: a @ b, operands(8, 200_001, 8)[:2], "each partial sum"),
    "vector": (lambda a, b: a @ b, [zeros(999), zeros(999, 2000)], "a[j] * b[j, i] reaches"),
    "batched": (lambda a, b: np.tanh(a @ b), [zeros(5, 60, 70), zeros(5, 70, 80)], "reaches"),
    "paired": (narrow_product, [BYTES, BYTES.copy()], "paired=1"),
    "columns": (lambda x: x.sum(0), [zeros(3000, 1001)], "takes each term exactly once"),
    "softmax": (softmax, [zeros(300, 1000)], "takes each term exactly once"),
    "transpose": (lambda x: x.T.copy(), [zeros(500, 700)], "never write the same"),
    "in place": (smooth, [zeros(300, 300)], "never write the same element of x"),
    "scan": (lambda x: x.cumsum(1), [zeros(300, 300)], "access to x is in bounds"),
    "roll": (lambda x: np.roll(x, 3, 1) + x[::-1], [zeros(300, 300)], "lies in the memory"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, target):
    function, arguments, words = FUNCTIONS[name]
    with tw.settings(threads=2):
        certificate = tw.verify(tw.jit(function), *arguments, target=target)
    assert certificate.ok, str(certificate)
    assert words in str(certificate)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_a_pinned_candidate_is_the_one_that_is_proved(target):
    matmul, arguments = example("matmul")[0], operands(500, 3000, 555)
    candidates = matmul.candidates(*arguments, target=target)
    kinds = {tuple(dict(each.options.knobs)): each for each in candidates}
    assert len(kinds) > 2
    ids = set()
    for candidate in kinds.values():
        pinned = matmul.using(candidate)
        certificate = tw.verify(pinned, *arguments, target=target)
        assert certificate.ok, str(certificate)
        assert PRODUCT in claims(certificate, "proved")
        ids.add(certificate.kernels[0].id)
    assert len(ids) == len(kinds)
    assert certificate.kernels[0].id == pinned.compile(*arguments, target=target).id


def test_preconditions_name_relations_and_no_sample_size():
    certificate = tw.verify(example("matmul")[0], *operands(500, 333, 555), target=AVX512)
    assert certificate.preconditions == (
        "a.shape[0] == out.shape[0]",
        "a.shape[1] == b.shape[0]",
        "b.shape[1] == out.shape[1]",
        "extents are below 2**31 in magnitude",
        "what it writes overlaps neither itself nor another argument",
    )
    assert finding(certificate, "meet the preconditions").status == "proved"
    assert finding(certificate, "every access to the packed b").status == "proved"


def test_preconditions_that_nothing_meets_do_not_make_a_certificate():
    @tw.kernel
    def impossible(x):
        assert x.shape[0] > 10
        assert x.shape[0] < 5
        for i in tw.tiles(x.shape[0]):
            x[i + 1] = 0

    certificate = tw.verify(impossible, zeros(20))
    assert finding(certificate, "meet the preconditions").status == "refuted"
    assert finding(certificate, "access to x is in bounds").status == "unknown"


def test_nothing_is_launched():
    x, out = zeros(40) + 1, zeros(40)
    assert tw.verify(example("vector_add")[0], x, x, out).ok
    assert not out.any()


def test_a_scatter_is_unknown_even_if_the_sample_is_a_permutation():
    @tw.kernel
    def scatter(places, x, out):
        for i in tw.grid(x.shape[0]):
            out[places[i]] = x[i]

    certificate = tw.verify(scatter, np.arange(99), zeros(99), zeros(99))
    for words in ("access to out is in bounds", "tiles never write", "points never write"):
        found = finding(certificate, words)
        assert (found.status, found.counterexample) == ("unknown", None)
        assert "depends on data" in found.reason


def test_a_time_out_is_unknown():
    certificate = tw.verify(example("matmul")[0], *operands(), target=AVX2, timeout=1e-9)
    assert {each.status for each in certificate.obligations} == {"unknown"}
    assert "timeout" in finding(certificate, PRODUCT).reason


def test_what_numpy_runs_is_unknown():
    certificate = tw.verify(tw.jit(lambda x: np.sort(x) + 1), zeros(30))
    assert claims(certificate, "unknown") == ["all of the function is compiled"]


def test_blas_is_unknown(monkeypatch):
    ranked = CpuBackend.candidates

    def blas_first(self, definition):
        return sorted(ranked(self, definition), key=lambda each: "blas" not in each.name)

    monkeypatch.setattr(CpuBackend, "candidates", blas_first)
    certificate = tw.verify(tw.jit(lambda a, b: a @ b), *operands(500, 500, 500)[:2])
    assert "BLAS" in finding(certificate, "the code that runs").reason
    assert "reaches" not in str(certificate)


def test_tasks_are_unknown():
    function = tw.jit(lambda x: x - x.mean(), strategy="megakernel")
    certificate = tw.verify(function, zeros(1_000_000))
    assert claims(certificate, "unknown") == ["each task waits for those whose memory it shares"]


@pytest.mark.gpu("webgpu")
def test_a_gpu_kernel_is_proved_only_down_to_its_tiles():
    certificate = tw.verify(example("matmul")[0], *operands(), target="webgpu:portable")
    assert PRODUCT in claims(certificate, "proved")
    assert finding(certificate, "the code that runs").status == "unknown"


def test_a_product_without_a_claim_is_listed():
    certificate = tw.verify(tw.jit(lambda a, b: np.triu(a @ b)), zeros(40, 40), zeros(40, 40))
    assert certificate.kernels[0].unclaimed
    assert "no claim" in str(certificate)
    assert "reaches" not in str(certificate)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"timeout": 0}, ValueError, "positive"),
        ({"timeout": float("nan")}, ValueError, "positive"),
        ({"timeout": "1"}, TypeError, "seconds"),
        ({"target": 3}, TypeError, "device"),
        ({"target": "cpu:z80"}, tw.DeviceError, "z80"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        tw.verify(example("matmul")[0], *operands(), **options)


def test_a_plain_function_is_refused():
    with pytest.raises(TypeError, match=r"tw\.kernel or a tw\.jit function, not function"):
        tw.verify(softmax, zeros(3))


def test_without_z3_the_error_names_the_extra():
    script = "import sys; sys.modules['z3'] = None\n"
    script += "import tunewright as tw; tw.verify(tw.jit(lambda x: x + 1), 1.0)"
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ConfigError: proofs need the z3 solver: pip install 'tunewright[proofs]'" in stderr
