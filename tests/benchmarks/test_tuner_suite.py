import json

import pytest

from benchmarks.__main__ import main
from benchmarks.tuner import gemm, replay, suite


def test_a_table_is_measured_once_and_then_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(gemm, "SPACE", {"tile_rows": (12, 24), "tile_columns": (32,)})
    monkeypatch.setattr(gemm, "SIZE", 64)
    monkeypatch.setattr(suite, "find_spec", lambda name: None)
    table = tmp_path / "table.json"
    command = ["tuner", "-p", "search", "-r", "1", "--table", str(table), "--results"]
    assert main([*command, str(tmp_path / "first")]) == 0
    monkeypatch.delattr(gemm, "measure")
    assert main([*command, str(tmp_path / "second")]) == 0
    first, second = (json.loads(path.read_text()) for path in tmp_path.glob("*/tuner-*.json"))
    assert first["search"] == second["search"] and first["search"]["candidates"] == 2
    table.write_text("{}")
    with pytest.raises(SystemExit, match="is not a table"):
        main([*command, str(tmp_path)])


def test_a_search_is_judged_by_the_true_time_of_its_winner():
    rows = [gemm.Row({"n": n}, -n, [1000 * (n + 1)] * 3) for n in range(10)]
    assert replay.slowdown(rows, replay.by_estimate, 3, seed=0) == 8
    assert replay.slowdown(rows, replay.at_random, 10, seed=0) == 1
