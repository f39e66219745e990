import numpy as np
import pytest

import tunewright as tw
from tunewright.graph.planning.rewriting import scan_runs

SCANS = {
    "sum": lambda x, axis: np.cumsum(x * 2, axis=axis) + 1,
    "maximum": lambda x, axis: np.maximum.accumulate(x, axis=axis),
}
LINES = [((32,), 0), ((301,), 0), ((3, 45), 1), ((50, 3), 0), ((2, 37, 3), 1)]


def cuts(plan):
    return any(each.source == "scan in runs" for each in plan.obligations)


@pytest.mark.parametrize("device", ["cuda", "webgpu"])
@pytest.mark.parametrize("scan", SCANS)
@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_runs_join_up_to_numpys_scan(device, scan, shape, axis, monkeypatch):
    monkeypatch.setattr(scan_runs, "_RUN_ALONG_ROWS", 4)
    monkeypatch.setattr(scan_runs, "_RUN_ACROSS_ROWS", 4)
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    x.flat[-3] = np.nan
    compiled = tw.jit(SCANS[scan], device=device, strict=True)
    np.testing.assert_array_equal(compiled(x, axis), SCANS[scan](x, axis), strict=True)
    assert cuts(compiled.plan(x, axis))


def test_only_a_gpu_with_few_long_lines_cuts_them():
    compiled, x = tw.jit(lambda x: x.cumsum(axis=1)), np.empty((256, 40_000), np.float32)
    assert cuts(compiled.plan(x[:2], target="cuda:sm_90"))
    assert not cuts(compiled.plan(x, target="cuda:sm_90"))
    assert not cuts(compiled.plan(x[:2]))
