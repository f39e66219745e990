"""The script behind the table of errors."""

import numpy as np

from scripts import sweep_accuracy


def test_it_prints_a_row_for_each_function(capsys):
    assert sweep_accuracy.main(["--functions", "sin", "power", "--samples", "50"]) == 0
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert header == "| function | float32, cpu | float64, cpu |"
    assert [row.split()[1] for row in rows] == ["`sin`", "`power`"]
    assert all(0.5 < float(cell) <= 4 for row in rows for cell in row.split("|")[2:4])


def test_it_finds_one_wrong_result(monkeypatch, capsys):
    def spoilt(x):
        return np.where(x == 3, np.exp(x) * (1 + 16 * np.finfo(x.dtype).eps), np.exp(x))

    monkeypatch.setattr(sweep_accuracy, "compiled", lambda *_: spoilt)
    assert sweep_accuracy.main(["--functions", "exp", "--samples", "50", "--every"]) == 1
    assert capsys.readouterr().err.count("exp(3.0) gave 20.0855") == 2
