from argparse import Namespace

import pytest

from benchmarks.exact import modular
from benchmarks.harness.process import WorkerError

OPTIONS = Namespace(rounds=1, budget=0.05)


def test_the_table_is_made_without_peers(monkeypatch):
    monkeypatch.setattr(modular, "PEERS", ("no_such_peer", "nor_this_one"))
    monkeypatch.setattr(modular, "SQUARE", [modular.Workload(3, 40, 2, 10)])
    monkeypatch.setattr(modular, "OTHERS", [])
    text, data = modular.measure(OPTIONS)
    found = data["3x40x2, 10 bits"]
    assert found["tunewright"]["median_s"] > 0
    assert found["strategy"] in text
    assert "FLINT" not in text


def test_results_that_differ_fail_the_run():
    class Answering:
        def call(self, method, name=None, **_):
            reply = {"first_call_s": 1, "digest": name, "strategy": ""}
            return reply if method == "prepare" else (1, 0)

    workers = {"tunewright": Answering(), "flint": Answering()}
    with pytest.raises(WorkerError, match="differ"):
        modular._race(workers, modular.SQUARE[0], OPTIONS)
