"""What the tests of `tw.verify` share."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
AVX2, AVX512 = TARGETS = ("cpu:avx2", "cpu:avx512")
PRODUCT = "each product a[i, k] * b[k, j] reaches out[i, j] exactly once"


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def operands(rows=50, depth=70, columns=90):
    return zeros(rows, depth), zeros(depth, columns), zeros(rows, columns)


@cache
def example(name):
    """Its kernel, and what makes its arguments."""
    (path,) = EXAMPLES.glob(f"[0-9][0-9]_{name}.py")
    names = runpy.run_path(str(path))
    return names[name], names["make_arguments"]


def finding(certificate, words):
    (found,) = (each for each in certificate.obligations if words in each.claim)
    return found


def claims(certificate, status):
    return [each.claim for each in certificate.obligations if each.status == status]
