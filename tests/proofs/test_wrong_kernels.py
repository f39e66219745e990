"""Kernels that are wrong as they are written, often only at sizes other than the sample's."""

import numpy as np
import pytest

import tunewright as tw
from tests.proofs.subjects import PRODUCT, claims, finding, operands, zeros


def shapes(counterexample, **ranks):
    return [[counterexample[f"{x}.shape[{n}]"] for n in range(rank)] for x, rank in ranks.items()]


def test_a_counterexample_makes_the_kernel_fail():
    @tw.kernel
    def pairs(x):
        for i in tw.grid((x.shape[0] + 1) // 2):
            x[2 * i + 1] = x[2 * i]

    pairs(zeros(100))
    found = finding(tw.verify(pairs, zeros(100)), "access to x is in bounds")
    assert found.status == "refuted"
    length = found.counterexample["x.shape[0]"]
    assert length % 2 == 1
    assert found.counterexample["x index 0"] == length
    with pytest.raises(tw.BoundsError):
        pairs(zeros(length))


def test_a_fault_that_only_a_large_size_shows():
    @tw.kernel
    def rare(x):
        for i in tw.grid(x.shape[0]):
            if i == 1_000_003:
                x[i + 1] = 0

    found = finding(tw.verify(rare, zeros(2_000_000)[:100]), "access to x is in bounds")
    assert found.counterexample == {"x.shape[0]": 1_000_004, "x index 0": 1_000_004}


def test_an_index_that_wraps():
    @tw.kernel
    def narrow(x, out):
        for i in tw.grid(x.shape[0]):
            out[np.uint8(i)] = x[i]

    found = finding(tw.verify(narrow, zeros(100), zeros(256)), "points never write")
    assert found.status == "refuted"
    assert found.counterexample["x.shape[0]"] > 256


def test_a_neighbour_that_another_tile_writes():
    @tw.kernel
    def shift(x):
        for i in tw.tiles(x.shape[0] - 1):
            if x.shape[0] > 1:  # Without a branch, the front end would refuse it.
                x[i] = x[i + 1]

    found = finding(tw.verify(shift, zeros(5)), "never read and write the same")
    assert found.status == "refuted"
    assert found.counterexample["x index 0"] == found.counterexample["second start of i"]


def test_a_dropped_remainder_is_real():
    @tw.kernel
    def whole_blocks(a, b, out):
        for i, j in tw.tiles(out.shape):
            acc = tw.zeros((i, j), np.float32)
            for k in tw.tiles(a.shape[1] // 8 * 8):
                acc += a[i, k] @ b[k, j]
            out[i, j] = acc

    found = finding(tw.verify(whole_blocks, *operands(depth=64)), PRODUCT)
    assert found.status == "refuted"
    a, b, out = (zeros(*each) + 1 for each in shapes(found.counterexample, a=2, b=2, out=2))
    whole_blocks(a, b, out)
    at = found.counterexample["i"], found.counterexample["j"]
    assert out[at] < (a @ b)[at]


def adds(a, b, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = 0
        for k in tw.tiles(a.shape[1], size=8):
            out[i, j] += a[i, k] @ b[k, j]


def adds_atomically(a, b, out):
    for i, j, k in tw.tiles((*out.shape, a.shape[1])):
        tw.atomic_add(out, (i, j), a[i, k] @ b[k, j])


def adds_scalars(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            acc += a[i, k] * b[k, j]
        out[i, j] = acc


def adds_in_halves(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1] // 2):
            acc += a[i, k] @ b[k, j]
        for k in tw.tiles(a.shape[1] // 2, a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = acc


def adds_scalars_in_memory(a, b, out):
    for i, j in tw.grid(out.shape):
        out[i, j] = 0
        for k in range(a.shape[1]):
            out[i, j] += a[i, k] * b[k, j]


def adds_scalars_atomically(a, b, out):
    for i, j, k in tw.grid((*out.shape, a.shape[1])):
        tw.atomic_add(out, (i, j), a[i, k] * b[k, j])


def adds_in_branches(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            if k < 5:
                acc += a[i, k] * b[k, j]
            if k >= 5:
                acc += a[i, k] * b[k, j]
        out[i, j] = acc


def starts_late_in_memory(a, b, out):
    for i, j in tw.grid(out.shape):
        for k in range(1, a.shape[1]):
            out[i, j] += a[i, k] * b[k, j]


def adds_twice_in_memory(a, b, out):
    for i, j in tw.grid(out.shape):
        for k in range(a.shape[1]):
            out[i, j] += a[i, k] * b[k, j] + a[i, k] * b[k, j]


def overwrites_scalars(a, b, out):
    for i, j in tw.grid(out.shape):
        for k in range(a.shape[1]):
            out[i, j] = a[i, k] * b[k, j]


def starts_late_with_a_weight(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(1, a.shape[1]):
            acc += 3 * a[i, k] * b[k, j]
        out[i, j] = acc / 3


def branches_round_a_term(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            if k != 7:
                acc += a[i, k] * b[k, j]
        out[i, j] = acc


def branches_round_a_block(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1], size=8):
            if k.begin != 8:
                acc += a[i, k] @ b[k, j]
        out[i, j] = acc


def branches_on_data(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            if a[i, k] > 1:
                acc += a[i, k] * b[k, j]
        out[i, j] = acc


def forgets(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1], size=8):
            acc = a[i, k] @ b[k, j]
        out[i, j] = acc


def overwrites(a, b, out):
    for i, j in tw.tiles(out.shape):
        for k in tw.tiles(a.shape[1], size=8):
            out[i, j] = a[i, k] @ b[k, j]


def adds_twice(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1], size=8):
            block = a[i, k] @ b[k, j]
            acc += block + block
        out[i, j] = acc


def adds_to_a_stale_value(a, b, out):
    for i, j in tw.tiles(out.shape):
        old = out[i, j]
        for k in tw.tiles(a.shape[1], size=8):
            out[i, j] = old + a[i, k] @ b[k, j]


def doubles_the_element(a, b, out):
    for i, j in tw.tiles(out.shape):
        for k in tw.tiles(a.shape[1], size=8):
            out[i, j] += out[i, j] + a[i, k] @ b[k, j]


def doubles_the_sum(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1], size=8):
            acc = acc * 2 + a[i, k] @ b[k, j]
        out[i, j] = acc


def negates_the_sum(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(a.shape[1], size=8):
            acc = a[i, k] @ b[k, j] - acc
        out[i, j] = acc


def weighs_blocks(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for first in range(0, a.shape[1], 8):
            for k in tw.tiles(first, min(first + 8, a.shape[1])):
                acc += (a[i, k] @ b[k, j]) * np.float32(first < 8)
        out[i, j] = acc


def ends_with_an_empty_sum(a, b, out):
    for i, j in tw.tiles(out.shape):
        for again in tw.grid(20):
            acc = tw.zeros((i, j), np.float32)
            for k in tw.tiles(a.shape[1] * (1 - min(again, 1)), size=8):
                acc += a[i, k] @ b[k, j]
            out[i, j] = acc


def clears_afterwards(a, b, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = a[i, :] @ b[:, j]
        out[i, j] *= 0


def skips_a_block(a, b, out):
    for i, j in tw.tiles(out.shape):
        acc = tw.zeros((i, j), np.float32)
        for k in tw.tiles(min(16, a.shape[1])):
            acc += a[i, k] @ b[k, j]
        for k in tw.tiles(24, a.shape[1]):
            acc += a[i, k] @ b[k, j]
        out[i, j] = acc


def is_right(kernel):
    a, b, out = operands()
    kernel(a + 1, b + 1, out)
    return (out == a.shape[1]).all()


@pytest.mark.parametrize(
    "function",
    [
        adds,
        adds_atomically,
        adds_scalars,
        adds_in_halves,
        adds_scalars_in_memory,
        adds_scalars_atomically,
        adds_in_branches,
    ],
)
def test_right_products_are_proved(function):
    kernel = tw.kernel(function)
    certificate = tw.verify(kernel, *operands())
    assert is_right(kernel)
    assert certificate.ok, str(certificate)
    assert PRODUCT in claims(certificate, "proved")


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (forgets, "refuted"),
        (overwrites, "refuted"),
        (adds_twice, "refuted"),
        (skips_a_block, "refuted"),
        (starts_late_in_memory, "refuted"),
        (adds_twice_in_memory, "refuted"),
        (overwrites_scalars, "refuted"),
        (starts_late_with_a_weight, "refuted"),
        (branches_round_a_term, "refuted"),
        (branches_round_a_block, "refuted"),
        (branches_on_data, "unknown"),
        (adds_to_a_stale_value, "unknown"),
        (doubles_the_element, "unknown"),
        (doubles_the_sum, "unknown"),
        (negates_the_sum, "unknown"),
        (weighs_blocks, "unknown"),
        (ends_with_an_empty_sum, "unknown"),
        (clears_afterwards, "unknown"),
    ],
)
def test_wrong_products_are_not(function, status):
    kernel = tw.kernel(function)
    assert not is_right(kernel)
    assert finding(tw.verify(kernel, *operands()), PRODUCT).status == status


def clips_the_sum(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            acc = max(acc, np.float32(0)) + a[i, k] * b[k, j]
        out[i, j] = acc


def clips_a_factor(a, b, out):
    for i, j in tw.grid(out.shape):
        for k in range(a.shape[1]):
            out[i, j] += max(a[i, k], np.float32(0)) * b[k, j]


def restarts_the_sum(a, b, out):
    for i, j in tw.grid(out.shape):
        acc = np.float32(0)
        for k in range(a.shape[1]):
            if k == 7:
                acc = np.float32(0)
            else:
                acc += a[i, k] * b[k, j]
        out[i, j] = acc


@pytest.mark.parametrize("function", [clips_the_sum, clips_a_factor, restarts_the_sum])
def test_a_product_of_scalars_without_a_claim_is_listed(function):
    certificate = tw.verify(tw.kernel(function), *operands())
    assert certificate.kernels[0].unclaimed == ("the terms of a product over k",)
    assert "no claim about 1 product" in repr(certificate)


def test_an_elementwise_product_is_no_sum():
    @tw.kernel
    def scale(x, y, out):
        for i in tw.grid(x.shape[0] - 1):
            out[i] += x[i] * y[i]

    certificate = tw.verify(scale, zeros(50), zeros(50), zeros(50))
    assert certificate.ok
    assert "product" not in str(certificate)
