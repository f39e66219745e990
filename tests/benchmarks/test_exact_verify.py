import argparse

from benchmarks.exact import verify


def test_the_table_counts_what_is_proved_and_what_is_open(monkeypatch):
    monkeypatch.setattr(verify, "EXAMPLES", [p for p in verify.EXAMPLES if "histogram" in p.name])
    monkeypatch.setattr(verify, "TARGETS", ["cpu:avx2"])
    markdown, data = verify.measure(argparse.Namespace())
    (run,) = data["runs"]
    assert (run["example"], run["unknown"]) == ("histogram", 1)
    assert run["proved"] > 1
    assert "cpu:avx2" in markdown
