import json

from benchmarks.__main__ import main
from benchmarks.megakernel.tasks import OURS


def test_small_tasks_are_checked_and_timed(tmp_path, capsys):
    status = main(["megakernel", "-p", "tasks", "-r", "1", "--results", str(tmp_path)])
    (path,) = tmp_path.glob("megakernel-*.json")
    ours = json.loads(path.read_text())["tasks"][OURS]
    assert status == 0 and ours["round_trip_s"] > 0 and ours["batched_s"] > 0
    assert "round trip" in capsys.readouterr().out
