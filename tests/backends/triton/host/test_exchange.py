import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

import tunewright as tw
from tunewright.backends.arrays import address_of, empty
from tunewright.backends.triton import host

on_the_host = pytest.mark.skipif(not host.interpreting(), reason="it lends the host's memory")


@pytest.fixture
def memory():
    return host.memory_for("cuda")


@pytest.fixture
def tensor(memory):
    return torch.arange(24.0, device=memory.place).reshape(4, 6)


@pytest.mark.parametrize("name", ["bool", "uint8", "uint64", "float16", "bfloat16", "float64"])
def test_a_view_of_a_tensor_goes_in_and_out_without_a_copy(memory, tensor, name):
    view = tensor.to(getattr(torch, name))[1:, 1::2].T
    array = memory.adopt(view)
    assert (array.dtype.name, address_of(array)) == (name, view.data_ptr())
    assert np.asarray(array).astype(float).tolist() == view.double().tolist()
    back = memory.export(array, view)
    assert (back.data_ptr(), back.stride(), back.dtype) == (
        view.data_ptr(),
        view.stride(),
        view.dtype,
    )


def test_a_fresh_array_leaves_as_an_ordinary_tensor(memory, tensor):
    array = empty(memory, np.dtype(np.int16), (5,))
    memory.write(array.buffer, 0, np.arange(5, dtype=np.int16).view(np.uint8))
    assert memory.export(array, tensor).data_ptr() == address_of(array)
    backwards = replace(array, shape=(2,), strides=(-4,), offset=6)
    assert memory.export(backwards, tensor).tolist() == [3, 1]


def test_results_of_one_size_keep_their_own_layouts_and_memory(memory, tensor):
    values = np.arange(6, dtype=np.int32)
    layouts = [(np.int32, (2, 3)), (np.int32, (2, 3)), (np.int16, (12,)), (np.int32, (3, 2))] * 2
    results = []
    for dtype, shape in layouts:
        array = empty(memory, np.dtype(dtype), shape)
        memory.write(array.buffer, 0, values.view(np.uint8))
        results += [memory.export(array, tensor), memory.export(array, tensor)]
        assert results[-1] is not results[-2]
        assert results[-2].tolist() == values.view(dtype).reshape(shape).tolist()
    assert len({result.data_ptr() for result in results}) == len(layouts)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.requires_grad_(), "requires grad"),
        (lambda t: torch.complex(t, t).conj().imag, "resolve_neg"),
        (lambda t: torch.complex(t, t).conj(), "complex64"),
        (lambda t: t.to_sparse(), "dense"),
        (lambda t: t.to(torch.float8_e5m2), "float8_e5m2"),
        (lambda t: t.to("meta"), "meta"),
    ],
)
def test_a_tensor_that_is_more_than_its_memory_is_refused(memory, tensor, change, words):
    with pytest.raises(tw.Error, match=words):
        memory.adopt(change(tensor))


def test_a_tensor_may_require_grad_while_none_is_recorded(memory, tensor):
    with torch.no_grad():
        array = memory.adopt(tensor.requires_grad_())
        assert torch.equal(memory.export(array, tensor), tensor)


def test_autograd_notices_a_write(memory, tensor):
    weight = torch.ones_like(tensor, requires_grad=True)
    loss = (weight * tensor).sum()
    memory.written(tensor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_the_host
def test_dlpack_lends_any_view_for_as_long_as_it_is_used(memory):
    owner = np.arange(12, dtype=np.int32)
    view, alive = owner.reshape(3, 4)[::-1, 1::2], weakref.ref(owner)
    array = memory.adopt(view)
    assert address_of(array) == view.ctypes.data
    assert array.writable
    assert np.array_equal(np.asarray(array), view)
    row = memory.export(replace(array, shape=(2,), strides=(8,)), view)
    del owner, view, array
    gc.collect()
    assert alive() is not None
    assert row.tolist() == [9, 11]
    del row
    gc.collect()
    assert alive() is None


@on_the_host
def test_dlpack_marks_read_only_memory(memory):
    assert not memory.adopt(np.broadcast_to(np.float32(1), (3,))).writable


def test_a_read_only_array_is_lent_only_as_a_copy(memory, tensor):
    array, before = replace(memory.adopt(tensor), writable=False), tensor.clone()
    torch.from_dlpack(array).add_(1)
    assert torch.equal(tensor, before)
    with pytest.raises(BufferError, match="only as a copy"):
        array.__dlpack__(copy=False)


@on_the_host
def test_a_lenders_copy_takes_no_writes(memory):
    class Copier(np.ndarray):
        def __dlpack__(self, **options):
            return super().__dlpack__(**options, copy=True)

    assert not memory.adopt(np.ones(4).view(Copier)).writable


@on_the_host
def test_a_jax_array_is_lent_read_only_and_comes_back_as_one(memory):
    jnp = pytest.importorskip("jax.numpy")
    original = jnp.arange(6, dtype=jnp.bfloat16)
    array = memory.adopt(original)
    assert not array.writable
    assert address_of(array) == original.unsafe_buffer_pointer()
    back = memory.export(replace(array, shape=(3,), strides=(4,)), original)
    assert type(back) is type(original)
    assert back.tolist() == [0, 2, 4]


def test_an_array_on_another_device_is_refused(memory):
    class Elsewhere:
        __dlpack__ = None

        def __dlpack_device__(self):
            return 2, 99

    with pytest.raises(tw.DeviceError, match="Elsewhere is on another device than cuda"):
        memory.adopt(Elsewhere())
