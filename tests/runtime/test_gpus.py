"""The runtime over the real GPU back ends. The stand-in's tests cover the cases."""

import numpy as np
import pytest

import tunewright as tw
from tunewright.runtime import devices

X = np.linspace(-1, 1, 48, dtype=np.float32).reshape(6, 8)
gpus = pytest.mark.parametrize("device", ["cuda", "webgpu"])


def centre(x, total):
    y = x - x.mean(axis=0)
    total += y.T @ x
    return y[::2], x


def axpy(a, x, y):
    for i in tw.tiles(x.shape[0]):
        y[i] += a * x[i]


@gpus
def test_a_function_on_resident_arrays(device):
    compiled, expected = tw.jit(centre), np.zeros((8, 8), np.float32)
    x, total = tw.to_device(X, device), tw.to_device(expected, device)
    for _ in range(3):
        rows, same = compiled(x, total)
        assert same is x and rows.device == device
        np.testing.assert_allclose(np.asarray(rows), centre(X, expected)[0], atol=1e-6)
    np.testing.assert_allclose(np.asarray(total), expected, rtol=1e-5)


@gpus
def test_a_kernel_is_tuned_on_copies(device, empty_cache):
    run, both = tw.kernel(axpy), tw.to_device(X, device)
    record = run.tune(2.0, both[:, 0], both[:, 1], budget=1.0)
    assert record.backend == device and record.winner.median_ns > 0
    assert {each.status for each in record.benchmarks} <= {"ok", "skipped"}
    run(2.0, both[:, 0], both[:, 1])
    np.testing.assert_allclose(np.asarray(both)[:, 1], X[:, 1] + 2 * X[:, 0], rtol=1e-6)


@pytest.mark.gpu("cuda")
def test_tensors_come_back_as_tensors(monkeypatch):
    import torch

    place = "cuda" if torch.cuda.is_available() else "cpu"
    if place == "cpu":  # Triton's interpreter has the host's tensors for its own.
        monkeypatch.setitem(devices.DLPACK_DEVICES, 1, "cuda")
    compiled, expected = tw.jit(centre), np.zeros((8, 8), np.float32)
    x, total = torch.tensor(X, device=place), torch.zeros(8, 8, device=place)
    for _ in range(3):
        version = total._version
        rows, same = compiled(x, total)
        assert same is x and total._version > version
        np.testing.assert_allclose(rows.cpu(), centre(X, expected)[0], atol=1e-6)
    np.testing.assert_allclose(total.cpu(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "language"), [("cuda:sm_90", "triton"), ("hip:gfx942", "triton"), ("webgpu", "wgsl")]
)
def test_compiling_needs_no_device(monkeypatch, target, language):
    def absent(*_):
        raise tw.DeviceError("there is none")

    monkeypatch.setattr("tunewright.backends.triton.host.memory_for", absent)
    monkeypatch.setattr("tunewright.backends.webgpu.adapter.present", absent)
    assert tw.kernel(axpy).compile(2.0, X[0], X[1], target=target).language == language
    plan = tw.jit(lambda x: np.exp(x).sum(axis=1)).plan(X, target=target)
    assert [kernel.compile().language for kernel in plan.kernels] == [language]
