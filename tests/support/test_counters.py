from tunewright.support import counters


def test_snapshots_add_counts_and_sources(monkeypatch):
    monkeypatch.setitem(counters._sources, "launches", [])
    before = counters.stats()
    counters.count("launches", 2)
    counters.add_source("launches", lambda: 40)
    assert counters.stats() == before._replace(launches=before.launches + 42)
