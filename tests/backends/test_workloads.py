"""The benchmark workloads, at small sizes, on the GPU devices."""

import numpy as np
import pytest

import tunewright as tw
from benchmarks.gpu.workloads import SMALL


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("device", ["cuda", "webgpu"])
def test_workload(device, name):
    workload = SMALL[name]
    inputs = workload.make_inputs()
    function = tw.jit(workload.formula, strict=True)
    with tw.settings(blas=False):
        result = function(*(tw.to_device(x, device) for x in inputs))
    assert not isinstance(result, np.ndarray), "the result should stay on the device"
    workload.check(inputs, workload.reference(inputs), np.asarray(result))
