"""Object files and their headers, from a C program."""

import subprocess

import numpy as np
import pytest

import tunewright as tw
from tests.artifacts.samples import ROWS, gather, softmax
from tunewright.backends.cpu.targets import runnable_targets

PROGRAM = r"""
#include <assert.h>
#include <stdio.h>
#include "gather.h"
#include "product.h"

enum { N = 100000, M = 70, K = 50 };
static float values[N], out[N], a[M][K], b[K][M], c[M][M];
static int32_t places[N];

int main(void)
{
    int64_t n = N, step = 8;
    tunewright_fault fault;
    for (int i = 0; i < N; i++) values[i] = (float)i, places[i] = N - 1 - i;
    assert(tw_gather(values, &n, NULL, places, &n, NULL, out, &n, NULL, 0.5, 2, NULL) == 0);
    for (int i = 0; i < N; i++) assert(out[i] == (N - 1 - i) * 0.5f);

    int overlapping = tw_gather(values, &n, NULL, places, &n, NULL, values, &n, NULL, 1, 1, NULL);
    int strided = tw_gather(values, &n, &step, places, &n, NULL, out, &n, NULL, 1, 1, NULL);
    assert(overlapping == TUNEWRIGHT_WRONG_ARGUMENT && strided == TUNEWRIGHT_WRONG_ARGUMENT);
    places[9] = 123456;
    assert(tw_gather(values, &n, NULL, places, &n, NULL, out, &n, NULL, 1, 2, &fault) == 1);
    printf("%s %lld\n", fault.description, (long long)fault.numbers[0]);

    int64_t as[] = {M, K}, bs[] = {K, M}, cs[] = {M, M};
    for (int i = 0; i < M; i++)
        for (int k = 0; k < K; k++) a[i][k] = (float)(i - k), b[k][i] = (float)(i * k % 7);
    assert(tw_product(*a, as, NULL, *b, bs, NULL, *c, cs, NULL, 2, NULL) == 0);
    for (int i = 0; i < M; i++)
        for (int j = 0; j < M; j++) {
            float sum = 0;
            for (int k = 0; k < K; k++) sum += a[i][k] * b[k][j];
            assert(c[i][j] == (sum > 0 ? sum : 0));
        }
    return 0;
}
"""


@tw.kernel
def product(int, été, out):
    for i, j in tw.tiles(out.shape):
        out[i, j] = np.maximum(int[i, :] @ été[:, j], 0)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-std=c99"], ["-O2", "-fopenmp"]])
def test_a_c_program_calls_two_kernels(flags, tmp_path):
    x = np.ones(1000, np.float32)
    gather.export(tmp_path / "gather.o", x, x.astype(np.int32), x.copy())
    least = f"cpu:{runnable_targets()[-1].name}"
    product.export(tmp_path / "product.o", *np.ones((3, 200, 200), np.float32), target=least)
    (tmp_path / "main.c").write_text(PROGRAM)
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    command = ["cc", *flags, *strict, "main.c", "gather.o", "product.o", "-lm", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], text=True)
    assert "bounds" in printed
    assert printed.endswith(" 123456\n")


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("my-kernel.o", {}, "no C name"),
        ("two.o", {"target": ["cpu:sse", "cpu:avx2"]}, "one CPU target"),
        ("shader.o", {"target": "webgpu:portable"}, "one CPU target"),
        ("library.so", {}, "no library"),
        ("more.o", {"append": True}, "one signature"),
    ],
)
def test_what_an_object_file_cannot_hold(name, options, reason, tmp_path):
    with pytest.raises(tw.ArtifactError, match=reason):
        product.export(tmp_path / name, *np.ones((3, 20, 20), np.float32), **options)
    assert not list(tmp_path.iterdir())


def test_a_plan_is_no_object_file(tmp_path):
    with pytest.raises(tw.ArtifactError, match="only a kernel"):
        tw.jit(softmax).export(tmp_path / "softmax.o", ROWS)
