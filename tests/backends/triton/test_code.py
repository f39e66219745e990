"""What Triton's compiler makes of the emitted source, for GPUs that need not be here."""

import runpy
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.triton.host import offline
from tunewright.backends.triton.targets import named_target

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("0*.py"))
TARGETS = ["cuda:sm_80", "cuda:sm_90", "hip:gfx942"]


def example(path):
    names = runpy.run_path(str(path))
    return names[path.stem[3:]], names["make_arguments"]


def assembled(kernel, arguments, target, **options):
    compiled = kernel.compile(*arguments, target=target)
    return offline.assemble(compiled, target.partition(":")[2], **options)


def squares(dtype, size=4096):
    return [np.empty((size, size), dtype) for _ in range(3)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_compile_and_fit(path, target):
    kernel, make_arguments = example(path)
    functions = assembled(kernel, make_arguments(), target)
    room = named_target(*target.split(":")).shared_memory
    assert functions
    assert all(function["shared"] <= room for function in functions)


@pytest.mark.parametrize(
    ("target", "stage", "instructions"),
    [
        ("cuda:sm_80", "ptx", ["mma.sync", "cp.async"]),
        ("cuda:sm_90", "ptx", ["wgmma.mma_async", "cp.async"]),
        ("hip:gfx942", "amdgcn", ["v_mfma_f32"]),
    ],
)
def test_bfloat16_matmul_uses_tensor_cores(target, stage, instructions):
    (function,) = assembled(example(EXAMPLES[2])[0], squares(ml_dtypes.bfloat16), target)
    assert all(instruction in function[stage] for instruction in instructions)
    assert function["shared"] <= named_target(*target.split(":")).shared_memory


@pytest.mark.parametrize("target", TARGETS)
def test_a_while_may_carry_a_tile_past_its_condition(target):
    @tw.kernel
    def shrink(x):
        for row in tw.grid(len(x)):
            values = x[row, :]
            while values.max() > 2:
                values = values / 2
            x[row, :] = values

    assert assembled(shrink, [np.empty((9, 19), np.float32)], target)


@pytest.mark.parametrize("tf32", [False, True])
def test_float32_matmul_uses_tensor_cores_only_if_asked(tf32):
    with tw.settings(tf32=tf32):
        (function,) = assembled(example(EXAMPLES[2])[0], squares(np.float32, 1024), "cuda:sm_80")
    assert ("mma.sync" in function["ptx"]) == tf32


@pytest.mark.parametrize("path", EXAMPLES[:2], ids=lambda path: path.stem)
def test_streams_move_16_bytes_at_a_time(path):
    kernel, make_arguments = example(path)
    (function,) = assembled(kernel, make_arguments(), "cuda:sm_90")
    for access in ("ld.global", "st.global"):
        assert function["ptx"].count(access) == function["ptx"].count(f"{access}.v4.b32") > 0


def test_general_functions_compile():
    kernel, make_arguments = example(EXAMPLES[1])
    functions = assembled(kernel, make_arguments(), "cuda:sm_90", aligned=False, fallbacks=True)
    assert [function["name"].rpartition("_")[2] for function in functions] == ["kernel", "general"]


def test_compiling_for_a_target_imports_no_extra():
    script = (
        f"import runpy, sys; names = runpy.run_path({str(EXAMPLES[2])!r})\n"
        "for target in ('cuda:sm_90', 'hip:gfx942'):\n"
        "    compiled = names['matmul'].compile(*names['make_arguments'](), target=target)\n"
        "    assert 'tl.dot' in compiled.source\n"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_candidates_cover_grids_and_splits():
    def product(a, b, out):
        for i, j in tw.tiles(out.shape):
            out[i, j] = a[i, :] @ b[:, j]

    def knobs_for(*arguments):
        found = tw.kernel(product).candidates(*arguments, target="cuda:sm_90")
        return {name for candidate in found for name, _ in candidate.options.knobs}

    wanted = {"warps", "stages", "depth", "band", "persistent"}
    assert knobs_for(*squares(ml_dtypes.bfloat16)) >= wanted
    thin = [np.empty(shape, np.float32) for shape in [(16, 8192), (8192, 64), (16, 64)]]
    assert "split" in knobs_for(*thin)


@pytest.mark.parametrize("blas", [True, False])
def test_a_bare_product_may_go_to_the_vendor(blas):
    with tw.settings(blas=blas):
        plan = tw.jit(lambda a, b: a @ b).plan(*squares(np.float32, 1024)[:2], target="cuda:sm_90")
    assert ["blas=1" in kernel.selected.name for kernel in plan.kernels] == [blas]


def test_an_unknown_target_is_refused():
    with pytest.raises(tw.DeviceError, match="sm_80 or sm_90"):
        named_target("cuda", "gfx942")
