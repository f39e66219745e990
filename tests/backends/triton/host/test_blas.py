import json
from dataclasses import replace

import pytest
import torch

from tests.backends.triton.host import samples
from tunewright.backends.triton import host

PLAIN = [(0, [0, 1]), (1, [0, 1]), (2, [0, 1])]
SETTINGS = torch.backends.cuda.matmul


@pytest.fixture
def memory():
    return host.memory_for("cuda")


def numbers(memory, *shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape, device=memory.place).to(dtype)


def multiply(memory, recipe, *arrays, entrypoint="cublas"):
    kernel = host.load(samples.compiled(json.dumps(recipe).encode(), "blas", entrypoint), memory)
    kernel.launch([memory.adopt(a) if torch.is_tensor(a) else a for a in arrays], 1)


def test_the_recipe_transposes_and_broadcasts(memory):
    a, b, out = numbers(memory, 2, 3, 4), numbers(memory, 5, 4), numbers(memory, 5, 2, 3)
    multiply(memory, [(0, [0, 1, 2]), (1, [None, 1, 0]), (2, [1, 2, 0])], a, b, out)
    assert torch.equal(out, torch.einsum("bik,jk->jbi", a, b))


def test_reversed_operands_and_results(memory):
    a, b, out = numbers(memory, 3, 4), numbers(memory, 4, 5), numbers(memory, 3, 5)
    left = replace(memory.adopt(a), strides=(16, -4), offset=12)
    result = replace(memory.adopt(out), strides=(-20, 4), offset=40)
    multiply(memory, PLAIN, left, b, result)
    assert torch.equal(out.flip(0), a.flip(1) @ b)


def test_an_empty_inner_dimension_gives_zeros(memory):
    out = numbers(memory, 3, 5) + 9
    multiply(memory, PLAIN, numbers(memory, 3, 0), numbers(memory, 0, 5), out)
    assert not out.any()


def test_autocast_does_not_reach_the_product(memory):
    a, out = numbers(memory, 3, 3) + 1000.5, numbers(memory, 3, 3)
    b = torch.eye(3, device=memory.place)
    with torch.autocast(memory.place.type, torch.bfloat16):
        multiply(memory, PLAIN, a, b, out.T)
    assert torch.equal(out.T, a)


@pytest.fixture
def seen(monkeypatch):
    """The settings under which each product ran."""
    seen = []
    names = "allow_tf32", "fp32_precision", "allow_bf16_reduced_precision_reduction"
    monkeypatch.setattr(
        torch, "matmul", lambda *_, out: seen.append([getattr(SETTINGS, n) for n in names])
    )
    yield seen
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("theirs", ["highest", "high", "medium"])
def test_tf32_is_ours_to_choose_and_the_users_setting_comes_back(memory, seen, theirs):
    torch.set_float32_matmul_precision(theirs)
    for entrypoint in ("cublas", "cublas_tf32"):
        multiply(memory, PLAIN, *[numbers(memory, 2, 2)] * 3, entrypoint=entrypoint)
        assert torch.get_float32_matmul_precision() == theirs
    assert [each[:2] for each in seen] == [[False, "ieee"], [True, "tf32"]]


def test_tf32_set_through_the_newer_switch_is_turned_off_too(memory, seen):
    SETTINGS.fp32_precision = "tf32"
    multiply(memory, PLAIN, *[numbers(memory, 2, 2)] * 3)
    assert (seen[0][:2], SETTINGS.fp32_precision) == ([False, "ieee"], "tf32")


def test_half_types_reduce_in_full_precision(memory, seen):
    multiply(memory, PLAIN, *[numbers(memory, 2, 2, dtype=torch.bfloat16)] * 3)
    assert (seen[0][2], SETTINGS.allow_bf16_reduced_precision_reduction) == (False, True)
