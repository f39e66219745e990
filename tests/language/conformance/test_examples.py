"""Every candidate of the numbered examples, at small and ragged sizes."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"
SIZES = {
    "01_vector_add": (1031,),
    "02_softmax": (19, 67),
    "03_matmul": (37, 29, 43),
    "04_attention": (2, 43, 16),
    "05_convolution": (21, 45, 3),
    "06_histogram": (1031,),
    "07_sparse_matvec": (67, 5),
    "08_mandelbrot": (11, 43, 20),
    "09_monte_carlo": (67,),
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("0*.py")), ids=lambda path: path.stem)
def test_every_candidate(results, path):
    example = runpy.run_path(str(path))
    *inputs, out = example["make_arguments"](*SIZES[path.stem])
    out.fill(-77)
    expected = example["reference"](*inputs)
    for *_, got in results(example[path.stem[3:]], *inputs, out, every=True):
        example["check"](got, expected)
