"""What a kernel takes as an array, and what it refuses."""

import array

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw


@tw.kernel
def add(x, y, out):
    for i in tw.tiles(out.shape[0]):
        out[i] = x[i] + y[i]


@tw.kernel
def copy2d(x, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = x[i, j]


@tw.kernel
def write_then_read(x, out):
    for i in tw.tiles(out.shape[0]):
        before = x[i]
        out[i] = before + 1
        out[i] = x[i] * 10 + before


def unaligned(shape):
    return np.zeros(8 * np.prod(shape) + 1, np.uint8)[1:].view(float).reshape(shape)


LAYOUTS = {
    "fortran": lambda: np.zeros((19, 21), order="F"),
    "reversed": lambda: np.zeros((19, 21))[::-1, ::-1],
    "stepped": lambda: np.zeros((38, 147))[::2, ::7],
    "field": lambda: np.zeros((19, 21), "u1,f8")["f1"],
    "unaligned": lambda: unaligned((19, 21)),
}


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_read_and_written(make):
    values, middle, out = np.arange(399.0).reshape(19, 21), make(), np.zeros((19, 21))
    copy2d(values, middle)
    copy2d(middle, out)
    np.testing.assert_array_equal(middle, values)
    np.testing.assert_array_equal(out, values)


def test_empty_and_broadcast_arrays():
    out = np.zeros((19, 21))
    copy2d(np.broadcast_to(np.arange(21.0), out.shape), out)
    assert (out == np.arange(21)).all()
    copy2d(np.zeros((0, 21)), out[:0])
    assert (out == np.arange(21)).all()


def test_buffers_are_used_in_place():
    x, out = array.array("B", range(40)), bytearray(40)
    for _ in range(3):
        add(x, bytes(range(40)), out)
    assert list(out) == list(range(0, 80, 2))
    with pytest.raises(ValueError, match="out, which is read-only"):
        add(x, x, bytes(40))


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_tensors_are_used_in_place(name):
    torch = pytest.importorskip("torch")
    x = torch.arange(80).to(getattr(torch, name))[::2]
    out = torch.zeros_like(x)
    add(x, x, out)
    assert torch.equal(out, x + x)


def test_tensors_that_cannot_be_used():
    torch = pytest.importorskip("torch")
    x = torch.ones(8)
    with pytest.raises(tw.CompileError, match="argument y of add requires grad"):
        add(x, torch.ones(8, requires_grad=True), x)
    with pytest.raises(tw.DeviceError, match="is on meta"):
        add(x, torch.ones(8, device="meta"), x)
    with pytest.raises(tw.CompileError, match="without a copy"):
        add(x, x.to_sparse(), x)


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_jax_arrays_are_read_but_never_written(name):
    jnp = pytest.importorskip("jax.numpy")
    x, out = jnp.arange(40, dtype=name), np.zeros(40, np.float32)
    add(x, x, out)
    np.testing.assert_array_equal(out, np.arange(0, 80, 2))
    with pytest.raises(ValueError, match="read-only"):
        add(out, out, x)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_rounded_once_on_the_way_out(half, device):
    x, y = np.random.default_rng(0).normal(size=(2, 1001)).astype(half)
    for out in (np.zeros(1001, half), np.zeros(2002, half)[::2]):
        tw.kernel(add, device=device)(x, y, out)
        expected = (x.astype(np.float32) + y.astype(np.float32)).astype(half)
        np.testing.assert_array_equal(out.view(np.uint16), expected.view(np.uint16))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1.0, 2.0], "argument x of add is of type list"),
        ("text", "of type str"),
        (np.ones(8, complex), "dtype complex128"),
        (np.ones(8, ">f8"), "byte order"),
        (np.ones(8, object), "dtype object"),
        (np.ma.ones(8), "masked array"),
        (2**70, "does not fit"),
    ],
)
def test_wrong_arguments(value, message):
    with pytest.raises(tw.CompileError, match=message):
        add(value, np.ones(8), np.ones(8))


def test_wrong_counts():
    x = np.ones(8)
    with pytest.raises(tw.CompileError, match=r"add\(x, y, out\).*missing.*'out'"):
        add(x, x)
    with pytest.raises(tw.CompileError, match="unexpected keyword argument 'z'"):
        add(x, x, x, z=1)


def test_a_warm_kernel_still_refuses_what_a_cold_one_would():
    memory, frozen = np.zeros(120), np.zeros(40)
    frozen.flags.writeable = False
    for _ in range(3):
        add(memory[:40], memory[40:80], memory[80:])
    with pytest.raises(ValueError, match="read-only"):
        add(memory[:40], memory[40:80], frozen)
    with pytest.raises(tw.CompileError, match="writes out, which overlaps y"):
        add(memory[:40], memory[40:80], memory[41:81])
    with pytest.raises(tw.CompileError, match="elements overlap"):
        copy2d(np.ones((4, 4)), np.lib.stride_tricks.as_strided(memory, (4, 4), (8, 8)))
    square = np.ones((30, 30))
    with pytest.raises(tw.CompileError, match="overlaps x"):
        copy2d(square.T, square)


@pytest.mark.parametrize("device", ["cpu", "interpreter"])
def test_one_view_under_two_names(device):
    run = tw.kernel(write_then_read, device=device)
    for aliased in (True, True, True, False, False, False, True, False):
        x = np.arange(50.0)
        out = x[:] if aliased else np.zeros(50)
        run(x, out)
        np.testing.assert_array_equal(out, np.arange(50) * 11 + 10 * aliased)


def test_interleaved_arrays_that_share_no_element():
    table = np.arange(150.0).reshape(50, 3)
    for _ in range(3):
        add(table[:, 0], table[:, 1], table[:, 2])
    np.testing.assert_array_equal(table[:, 2], table[:, 0] + table[:, 1])
    flat = np.zeros(160)
    with pytest.raises(tw.CompileError, match="overlaps x"):
        add(flat[0:150:3], flat[1:151:3], flat[3:153:3])


class Lender:
    """It speaks DLPack, and nothing else."""

    def __init__(self, values):
        self.values = values

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


def test_dlpack_of_any_version_is_read():
    class Old(Lender):
        def __dlpack__(self, stream=None):
            return self.values.__dlpack__()

    x, out = np.arange(6.0), np.zeros(3)
    add(Lender(x[::-2]), Old(x[1:4]), out)
    assert out.tolist() == [6, 5, 4]


def test_writes_are_not_lost_in_a_lenders_copy():
    class Copier(Lender):
        def __dlpack__(self, *, copy=None, **options):
            if copy is False:
                raise BufferError("it cannot share its memory")
            return self.values.copy().__dlpack__(**options)

    with pytest.raises(tw.Error, match="out"):
        add(np.ones(3), np.ones(3), Copier(np.zeros(3)))
