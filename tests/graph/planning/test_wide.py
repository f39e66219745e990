"""Complex arrays from end to end: moved, reduced, multiplied, changed in place, and on devices."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tunewright as tw

TWIDDLES = np.exp(1j * np.arange(7)).astype(np.complex64)


def numbers(*shape, dtype=np.complex64, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.asarray(real + 1j * imag).astype(dtype)


def assert_close(got, expected):
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
        return
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    tolerance = 100 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    np.testing.assert_allclose(np.asarray(got), expected, tolerance, tolerance)


def shifted(z, w):
    z[1:] += z[:-1] * w[1:]
    z *= w
    return abs(z)


def changed_parts(z, w):
    before = z.real
    z.imag[::2] = w.real[::2]
    z += 1
    return before * 2


def filled(z, w):
    out = np.zeros((6, 7), z.dtype)
    out[1:] = z * 1j
    out[0, 2] = 2 - 1j
    out[np.array([1, 1, 3]), 0] = w[0, :3]
    np.add.at(out, np.array([0, 0, 4]), w[:3])
    return out


PROGRAMS = {
    "pointwise": lambda z, w: (z * w.conj() + 2j) / (1 + abs(w)) * TWIDDLES,
    "parts": lambda z, w: ((z * w).real, z.imag + 1, np.angle(z, deg=True), z.real.imag + w.real),
    "casts": lambda z, w: (z.real.astype(z.dtype), z.astype(bool), z.astype(np.complex64) + 1),
    "views": lambda z, w: (z.T[::-1, 1::2] * w[0, :2], (z + w).reshape(7, 5), z[2, 3] * w[1, 1]),
    "joined": lambda z, w: np.concatenate([z * w, w[:2], z.real]).T + np.roll(z, 1)[0, :, None],
    "gathered": lambda z, w: (z[abs(w).argmax(0)], (z * w)[:, np.array([6, -1, 0])]),
    "sums": lambda z, w: (z.sum(), (z * w).sum(0), z.mean(1, keepdims=True), z.var(0), w.std()),
    "products": lambda z, w: (z.prod(1), w[:3, :3].prod(), z[:0].prod(0), z.cumsum(1)),
    "matrices": lambda z, w: (z @ w.T, z.real @ w.T, z @ w.imag[0], np.dot(z[0], w[1])),
    "conjugating": lambda z, w: (np.vdot(z, w), np.vecdot(z, w), np.outer(z[0], w[1])),
    "masked": lambda z, w: (np.where(z.real > 0, z, 1j), z.sum(0, where=w.real > 0, initial=1j)),
    "empty": lambda z, w: z[:0] * w[0],
    "shifted": shifted,
    "changed_parts": changed_parts,
    "filled": filled,
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", np.complex64),
        ("interpreter", np.complex128),
        ("webgpu", np.complex64),
        ("cuda", np.complex128),
    ],
)
def test_programs_agree_with_numpy(name, device, dtype):
    ours, theirs = ([numbers(5, 7, dtype=dtype, seed=seed) for seed in (0, 1)] for _ in range(2))
    compiled = tw.jit(PROGRAMS[name], device=device, strict=True)
    for _ in range(2):
        assert_close(compiled(*ours), PROGRAMS[name](*theirs))
        assert_close(tuple(ours), tuple(theirs))


@pytest.mark.parametrize("at_end", [False, True])
def test_one_kernel_writes_both_parts_in_numpys_order(fenced, at_end):
    z = fenced(numbers(37, 129).T, at_end)
    rotate = tw.jit(lambda z: np.exp(z) * z.real, strict=True)
    got = rotate(z)
    assert_close(got, np.exp(z) * z.real)
    assert got.strides == z.strides
    assert len(rotate.plan(z).kernels) == 1


def test_complex_numbers_are_run_time_values():
    z, scale = numbers(9), tw.jit(lambda z, c: z * c + c * c, strict=True)
    for kind in (complex, np.complex128):
        scale(z, kind(1j))
        compiles = tw.stats().compiles
        for c in (2 - 1j, 0.25j, 3):
            assert_close(scale(z, kind(c)), z * kind(c) + kind(c) * kind(c))
        assert tw.stats().compiles == compiles


def test_a_part_that_is_returned_is_a_view():
    z = numbers(4)
    real, imag = tw.jit(lambda z: (z.real, z.imag), strict=True)(z)
    real[0], imag[0] = 1, 2
    assert z[0] == 1 + 2j


@pytest.mark.filterwarnings("ignore::tunewright.support.errors.FallbackWarning")
@pytest.mark.parametrize("device", ["cpu", "webgpu", "cuda"])
@pytest.mark.parametrize(
    "function",
    [
        lambda z: np.fft.ifft(np.fft.fft(z.real) * z[::-1]).real + 1,
        lambda z: np.arcsinh(z.T * 2) * 2,
        lambda z: (z.max() * 2, z.cumprod(0) + 1),
    ],
)
def test_what_numpy_must_do_is_a_step(function, device):
    z = numbers(3, 8)
    assert_close(tw.jit(function, device=device)(z), function(z))


@pytest.mark.parametrize("device", ["webgpu", "cuda"])
def test_arrays_stay_on_a_device(device):
    z, half = numbers(5, 7), numbers(5, 7).real.astype(bfloat16)
    there, half_there = tw.to_device(z, device), tw.to_device(half, device)
    got, doubled = tw.jit(lambda z, h: (z * h + 1j, h + h), strict=True)(
        there.T[1:], half_there.T[1:]
    )
    assert got.device == there.device
    assert_close(got, (z * half + 1j).T[1:])
    np.testing.assert_array_equal(np.asarray(doubled), (half + half).T[1:])
    tw.jit(shifted, strict=True)(there, tw.to_device(z, device))
    shifted(z, z.copy())
    assert_close(there, z)


@pytest.mark.parametrize("dtype", [np.complex64, np.float16, bfloat16])
def test_tuning_accepts_the_compiled_plan(dtype):
    x = numbers(3000, 20) + 1
    x = (x if dtype is np.complex64 else x.real).astype(dtype)
    centre = tw.jit(lambda x: (x - x.mean(0)) * x, strict=True)
    before = centre(x)
    assert "heuristic-baseline  ok" in centre.tune(x, budget=0.3).summary()
    np.testing.assert_allclose(centre(x).astype(complex), before.astype(complex), 0.02, 0.02)
