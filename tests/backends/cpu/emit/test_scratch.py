import numpy as np

import tunewright as tw
from tunewright.backends.cpu.llvm import toolchain
from tunewright.runtime.devices import backend_for


def test_clearing_stack_buffers_adds_little_code():
    """Code for each byte of them would make such a kernel compile for seconds."""

    @tw.kernel
    def draws(out):
        for i in tw.tiles(out.shape[1], size=128):
            out[0, i], out[1, i] = tw.normal(7, i, count=2)

    source = draws.compile(np.zeros((2, 2003), np.float32)).source
    assert "alloca [512 x i8]" in source
    with toolchain._optimised(source, backend_for("cpu").instructions, quick=False) as module:
        assert str(module).count("\n") < 1.5 * source.count("\n")
