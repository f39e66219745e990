"""Every candidate is right and within the adapter's limits, and compiling needs no adapter."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tunewright as tw
from benchmarks.functions.workloads import WORKLOADS
from benchmarks.gpu.workloads import SMALL
from tunewright.backends.webgpu import adapter
from tunewright.runtime.measuring import launch_tuning

WIDE = ("jacobi", "haversine", "kmeans")
"""They have 64-bit arrays."""


@pytest.mark.parametrize("name", ["softmax", "matmul-thin", "nbody"])
def test_every_candidate_is_right(name, monkeypatch):
    workload, ranked = SMALL[name], launch_tuning.candidates_for
    inputs = workload.make_inputs()
    plan = tw.jit(workload.formula).plan(*inputs, target="webgpu")
    counts = [len(kernel.candidates) for kernel in plan.kernels]
    assert max(counts) > 1
    for n in range(1, max(counts)):
        monkeypatch.setattr(
            launch_tuning, "candidates_for", lambda *a, n=n: ranked(*a)[: n + 1][-1:]
        )
        result = tw.jit(workload.formula, device="webgpu", strict=True)(*inputs)
        workload.check(inputs, workload.reference(inputs), result)


@pytest.mark.parametrize("name", [name for name in SMALL if name not in WIDE])
def test_workloads_within_portable_limits(name):
    workload = SMALL[name]
    inputs = workload.make_inputs()
    with adapter.restricted(adapter.portable()):
        result = tw.jit(workload.formula, device="webgpu", strict=True)(*inputs)
    workload.check(inputs, workload.reference(inputs), result)


@pytest.mark.parametrize("name", ["softmax", "matmul", "attention"])
def test_large_workloads_fit_any_adapter(name):
    workload, limits = WORKLOADS[name], adapter.portable()
    plan = tw.jit(workload.formula).plan(*workload.make_inputs(), target="webgpu:portable")
    (kernel,) = plan.kernels
    assert all(each.geometry.threads <= limits.invocations for each in kernel.candidates)
    lengths = re.findall(r"var<workgroup> \w+: array<\w32, (\d+)>", kernel.compile().source)
    assert 0 < 4 * sum(map(int, lengths)) <= limits.workgroup_memory


def test_a_workgroup_that_cannot_be_is_refused():
    @tw.kernel(device="webgpu")
    def clear(x):
        for i in tw.tiles(len(x)):
            x[i] = 0

    x = np.ones(5, np.float32)
    first = clear.candidates(x)[0]
    options = first.options._replace(geometry=first.geometry._replace(threads=48))
    with pytest.raises(tw.CompileError, match="power of two"):
        clear.using(replace(first, options=options))(x)


def test_compiling_needs_no_wgpu():
    program = (
        "import sys; sys.modules['wgpu'] = None\n"
        "import numpy as np, tunewright as tw\n"
        "plan = tw.jit(lambda x: x.sum(1)).plan(np.ones((99, 99), 'f4'), target='webgpu')\n"
        "print(plan.kernels[0].compile().source)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "@compute @workgroup_size" in done.stdout, done.stderr
