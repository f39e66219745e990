"""Arrays that are too many or too large for the bindings, on a device with tiny limits."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tunewright import DeviceError
from tunewright.backends.webgpu import adapter

TINY = replace(adapter.portable(), binding_size=4096, buffer_size=8192)


@pytest.fixture(autouse=True)
def tiny_limits():
    with adapter.restricted(TINY):
        yield


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("start", [0, 1001, 2047])
def test_arrays_lie_across_bindings_and_buffers(shader, upload, dtype, start):
    count = 7680 // np.dtype(dtype).itemsize
    source = (np.arange(count + 2100) % 251).astype(dtype)
    target, part = np.zeros_like(source), np.s_[start : start + count]
    x, _ = upload(source, lambda whole: whole[part][::-1])
    out, whole = upload(target, lambda whole: whole[part])
    probe = shader([x, out], {1: None})
    probe.run(probe.store(1, probe.load(0, "i"), "i"), count // 64, 64)
    target[part] = source[part][::-1]
    assert_array_equal(np.asarray(whole), target)


def test_many_arrays_of_mixed_dtypes_are_read_and_written(shader, upload):
    dtypes = ["uint8", "float32", "int32", "float16"] * 5
    sources = [(np.arange(70) + n).astype(dtype) for n, dtype in enumerate(dtypes)]
    inputs = [upload(each, lambda whole: whole[66:2:-1])[0] for each in sources]
    outputs, wholes = zip(*(upload(each, lambda x: x[3:67]) for each in sources), strict=True)
    probe = shader([*inputs, *outputs], dict.fromkeys(range(20, 40)))
    probe.run("".join(probe.store(20 + n, probe.load(n, "i"), "i") for n in range(20)), 1, 64)
    for source, whole in zip(sources, wholes, strict=True):
        assert_array_equal(np.asarray(whole), [*source[:3], *source[66:2:-1], *source[67:]])


def test_written_fields_of_one_record_do_not_undo_each_other(shader, upload):
    first, whole = upload(np.zeros((8, 2), np.int32), lambda whole: whole[:, 0])
    second = replace(first, dtype=np.dtype(np.float32), offset=4)
    others = [upload(np.zeros(100, dtype))[0] for dtype in ["int32", "float32"] * 5]
    probe = shader([first, second, *others], dict.fromkeys(range(12)))
    probe.run("".join(probe.store(n, "1", "i") for n in range(12)), 1, 8)
    assert_array_equal(np.asarray(whole), [[1, np.float32(1).view(np.int32)]] * 8)
    assert [np.asarray(each).sum() for each in others] == [8] * 10


def test_more_than_all_bindings_hold_names_the_limits(shader, upload):
    probe = shader([upload(np.zeros(9 * 1024, np.int32))[0]], {0: None})
    with pytest.raises(DeviceError, match=r"4,096 bytes each \(max-storage-buffer-binding-size"):
        probe.run(probe.store(0, "1", "i"))
