"""Whichever candidate the tuner picks, the result is right. Whole numbers keep floats exact."""

from unittest.mock import Mock

import numpy as np
import pytest

import tunewright as tw
from benchmarks.gpu.workloads import SMALL
from tests.harnesses.fences import LAYOUTS, SIDES, fenced, fenced_outputs
from tunewright.backends.cpu.targets import TARGETS, runnable_targets


def numbers(shape, dtype="f4"):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def centred(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted * shifted.sum(axis=-1, keepdims=True)


CASES = {
    "ragged product": (np.matmul, [(67, 301), (301, 45)], "f4"),
    "deep product": (np.matmul, [(70, 1100), (1100, 83)], "f8"),
    "thin product": (np.matmul, [(3001, 7), (7, 5)], "f4"),
    "split product": (lambda a, b: a.T @ b, [(9001, 13), (9001, 19)], "f4"),
    "transposed operands": (lambda a, b: a.T @ b.T, [(130, 61), (77, 130)], "f8"),
    "transposed prologue": (lambda a, b, c: (a - b).T @ c.T, [(31, 600), (31, 1), (600, 31)], "i4"),
    "reversed operands": (lambda a, b: a[::-1, ::2] @ b[:, ::-1], [(50, 80), (40, 35)], "f4"),
    "batched product": (np.matmul, [(5, 1, 23, 40), (3, 40, 29)], "f4"),
    "matrix by vector": (np.matmul, [(301, 515), (515,)], "f4"),
    "vector by matrix": (np.matmul, [(301,), (301, 2515)], "f8"),
    "int32 product": (np.matmul, [(37, 290), (290, 51)], "i4"),
    "int8 product": (np.matmul, [(37, 90), (90, 71)], "i1"),
    "epilogue": (lambda a, b, c: np.maximum(a @ b + c, 0), [(99, 300), (300, 53), (53,)], "f4"),
    "two products": (lambda q, k: np.maximum(q @ k.mT, 0) @ k, [(2, 75, 20), (2, 91, 20)], "f4"),
    "row pipeline": (centred, [(203, 517)], "f4"),
    "short rows": (centred, [(5003, 3)], "f8"),
    "leading axis": (lambda x: (x.sum(0), x.max(0)), [(301, 1203)], "f4"),
    "split leading axis": (lambda x: x.sum(0), [(9001, 21)], "f8"),
    "split sum": (lambda x: (x * x).sum(), [(300_007,)], "f4"),
    "positions": (lambda x: (x.argmax(0), x.argmin(1), x.argmax()), [(131, 259)], "i2"),
    "streamed": (lambda x, y: x[1:] * 2 + y, [(1_500_002,), (1_500_001,)], "f4"),
    "transposing": (lambda x, y: x + y.T, [(259, 131), (131, 259)], "f4"),
}
ON_SSE = ["ragged product", "int32 product", "row pipeline", "leading axis", "streamed"]
RUNS = [(name, None) for name in CASES]
RUNS += [(name, "sse") for name in ON_SSE if TARGETS["sse"] in runnable_targets()]


def results_of_every_candidate(plain, arguments, choose, layout="given"):
    """Yields each one's results and name, with guard pages on either side of all its memory."""

    def function(*operands):
        return plain(*operands)

    copies = {at_end: [fenced(x, at_end, layout) for x in arguments] for at_end in SIDES}
    kernels = tw.jit(function).plan(*copies[True]).kernels
    for number in range(max(len(kernel.candidates) for kernel in kernels)):
        choose(lambda candidates, number=number: candidates[number % len(candidates)])
        compiled = tw.jit(function, strict=True)
        chosen = [kernel.selected.name for kernel in compiled.plan(*copies[True]).kernels]
        for at_end in SIDES:
            with fenced_outputs(side := Mock(return_value=at_end)):
                results = compiled(*copies[at_end])
            assert side.called, "the call was warm, and used memory without guard pages"
            yield results, str(chosen)


@pytest.mark.parametrize(("name", "target"), RUNS)
def test_every_candidate(name, target, choose):
    plain, shapes, dtype = CASES[name]
    arguments = [numbers(shape, dtype) for shape in shapes]
    expected = plain(*arguments)
    with tw.settings(threads=2, **({"cpu_target": target} if target else {})):
        for results, chosen in results_of_every_candidate(plain, arguments, choose):
            np.testing.assert_equal(results, expected, err_msg=chosen)


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", SMALL)
def test_every_candidate_of_the_workloads(name, layout, choose):
    workload = SMALL[name]
    inputs = workload.make_inputs()
    expected = workload.reference(inputs)
    with tw.settings(threads=2):
        for result, chosen in results_of_every_candidate(workload.formula, inputs, choose, layout):
            print("candidates:", chosen)  # Shown if the test fails.
            workload.check(inputs, expected, result)


def test_blas_is_a_candidate_for_bare_float_products_only():
    def offered(function, dtype="f4"):
        x = numbers((64, 64), dtype)
        (kernel,) = tw.jit(function).plan(x, x.copy()).kernels
        assert "blas" not in kernel.selected.name
        return any("blas" in candidate.name for candidate in kernel.candidates)

    assert offered(lambda a, b: a @ b.T)
    assert not offered(lambda a, b: a @ b + 1)
    assert not offered(lambda a, b: a @ b, "i4")
    with tw.settings(blas=False):
        assert not offered(lambda a, b: a @ b)


def test_candidates_are_ranked_and_classed():
    x = np.empty((1024, 1024), "f4")
    for function, kind in [(lambda x: x + 1, "memory-bound"), (lambda x: x @ x, "compute-bound")]:
        (kernel,) = tw.jit(function).plan(x).kernels
        scores = [candidate.score for candidate in kernel.candidates]
        assert len(scores) > 3 and scores == sorted(scores)
        assert kernel.selected == kernel.candidates[0]
        assert kernel.selected.boundedness == kind
        assert kernel.selected.bytes_per_group > 0 and kernel.selected.ops_per_group > 0


def test_blas_is_offered_only_to_a_plan_of_one_product():
    def names(function):
        x = np.ones((600, 600), np.float32)
        plan = tw.jit(function).plan(x, x)
        return " ".join(c.name for kernel in plan.kernels for c in kernel.candidates)

    assert "blas" in names(lambda a, b: a @ b)
    assert "blas" not in names(lambda a, b: np.tanh(a @ b) @ b)
