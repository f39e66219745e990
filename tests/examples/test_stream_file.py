"""The streaming example agrees with NumPy, whether or not its chunks divide the file."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

SCRIPT = str(Path(__file__).parents[2] / "examples" / "stream_file.py")


@pytest.fixture(scope="module")
def stream():
    return runpy.run_path(SCRIPT)["stream"]


@pytest.mark.parametrize("count", [0, 5, 1024, 300 * 1024 + 17])
def test_the_summary_is_numpys(stream, count, tmp_path):
    values = np.random.default_rng(count).normal(3, 1, count).astype(np.float32)
    values.tofile(tmp_path / "values")
    total = pytest.approx(values.sum(dtype=np.float64), rel=1e-12)
    ends = values.min(initial=np.inf), values.max(initial=-np.inf)
    assert stream(tmp_path / "values", chunk=1024) == (count, total, *ends)


def test_it_holds_a_small_part_of_the_file(stream, tmp_path):
    def peak(chunks):
        with open(tmp_path / "zeros", "wb") as file:
            file.truncate(4096 * chunks)
        tracemalloc.start()
        try:
            assert stream(tmp_path / "zeros", chunk=1024).count == 1024 * chunks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # It compiles.
    assert peak(8000) < 4096 * 8000 / 32


def test_a_ragged_file_is_refused(stream, tmp_path):
    (tmp_path / "ragged").write_bytes(b"12345")
    with pytest.raises(ValueError, match="whole number"):
        stream(tmp_path / "ragged")
