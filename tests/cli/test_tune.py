"""`tunewright tune` with the real compiler."""

import json
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"

SOFTMAX = """
import numpy as np
import tunewright as tw

@tw.jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)

x = np.random.default_rng(0).standard_normal((256, 512), dtype=np.float32)
print("total", round(float(softmax(x).sum())))
"""


def test_winners_are_measured_once_and_then_come_from_the_cache(cli, script):
    runs = [cli("tune", "--json", "--budget", "0.3", script(SOFTMAX)) for _ in range(2)]
    records = []
    for run in runs:
        assert run.returncode == 0, run.stderr
        assert "total 256" in run.stderr
        (function,) = json.loads(run.stdout)["functions"]
        assert (function["name"], function["fallback"]) == ("softmax", None)
        assert min(function["median_ns"], function["numpy_ns"]) > 0
        assert function["largest_error"] < 1e-5
        (kernel,) = function["kernels"]
        records.append(kernel["record"])
    assert [record["source"] for record in records] == ["measured", "cache"]
    assert records[0]["selected"] == records[1]["selected"]


def test_fallback_is_shown(cli, script):
    source = """
    import numpy as np
    import tunewright as tw

    @tw.jit
    def distinct(x):
        return np.unique(x)

    print(distinct(np.array([2, 1, 2])))
    """
    result = cli("tune", script(source))
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("[1 2]\n")
    assert "falls back to NumPy" in result.stdout


def test_demo_compiles_all_its_functions(cli):
    result = cli("tune", "--budget", "0.05", DEMO)
    assert result.returncode == 0, result.stderr
    assert "falls back" not in result.stdout
    assert "deviation of 1.0000" in result.stdout
    assert result.stdout.count("largest error") == 4


def test_autotuned_functions_are_listed_also_from_the_cache(cli, script):
    source = """
    import numpy as np
    import tunewright as tw

    sort = tw.autotune({"quick": np.sort, "wrong": np.copy}, name="sort")
    for _ in range(2):
        sort(np.arange(500.0)[::-1])
    """
    first = cli("tune", "--json", "--budget", "0.3", script(source))
    (record,) = json.loads(first.stdout)["autotuned"]
    assert (record["name"], record["source"], first.stderr) == ("sort", "measured", "")
    assert "2 (1 wrong) quick (cached)" in " ".join(cli("tune", "job.py").stdout.split())
