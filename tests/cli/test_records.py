"""`tunewright records list`."""

import json

import numpy as np
from typer.testing import CliRunner

import tunewright as tw
from tunewright.cli.main import app
from tunewright.support.store import open_store
from tunewright.tuning.records import archive


def listed(*options):
    result = CliRunner().invoke(app, ["records", "list", *options], env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["records"] if options else " ".join(result.stdout.split())


def shifted(x):
    return x + 1


def doubled(x, out):
    for i in tw.tiles(x.shape[0]):
        out[i] = x[i] * 2


def test_an_empty_or_damaged_store(empty_cache):
    open_store("records").put("key", b"[1, 2")
    assert "no tuning records" in listed() and listed("--json") == []


def test_each_kind_of_function_is_listed(empty_cache):
    x = np.ones(500, np.float32)
    with tw.settings(budget=0.02, threads=1):
        winner = tw.jit(shifted, strategy="dense-baseline").tune(x).selected
        tw.kernel(doubled).tune(x, x.copy())
        tw.autotune({"[/only]": np.sort}, name="sort").tune(x)
        rows, text = listed("--json"), listed()
    assert {(row["function"], row["kind"]) for row in rows} == {
        ("doubled", "kernel"),
        ("shifted", "kernel"),
        ("shifted", "plan"),
        ("sort", "autotune"),
    }
    assert all(row["applies"] and row["median_ns"] > 0 for row in rows)
    assert f"shifted float32[500] {winner}" in text and "[/only]" in text
    with tw.settings(threads=2):
        assert not any(row["applies"] for row in listed("--json"))
        assert listed().count("no: made with 1 threads") == 4


def test_records_that_do_not_apply_say_why(empty_cache):
    tw.jit(shifted).tune(np.ones(500), budget=0.02)
    record, plan = archive.all_records()
    archive.save(plan._replace(checksum="0"))
    archive.save(record._replace(backend="elsewhere"))
    archive.save(record._replace(environment=record.environment[:-64] + "0" * 64))
    archive.save(record._replace(retired=True))
    reasons = {"there is no device elsewhere", "made by another Tunewright", "it turned slower"}
    assert {row["reason"] for row in listed("--json")} == reasons
