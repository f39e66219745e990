import json

from benchmarks.__main__ import main
from benchmarks.exact import solve


def test_a_system_is_solved_and_timed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(solve, "SYSTEMS", [solve.System(5, 70, 2)])
    status = main(["exact", "-p", "solve", "-r", "1", "--results", str(tmp_path)])
    (path,) = tmp_path.glob("exact-*.json")
    (system,) = json.loads(path.read_text())["solve"]["systems"]
    assert status == 0 and system[solve.OURS]["median_s"] > 0
    assert "fmpz_mat" in capsys.readouterr().out
