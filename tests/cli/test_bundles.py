"""`tunewright records export|import`, and a bundle that the settings name."""

import json
import os
import random
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tunewright as tw
from tests.fuzz.files import damage
from tunewright.cli.main import app
from tunewright.graph.measuring import plan_records
from tunewright.tuning.records import archive, bundle

OLD = Path(__file__).parents[1] / "fixtures/records/bundle-1.json"
X = np.random.default_rng(0).random((300, 200), np.float32)


def records(*arguments, status=0):
    result = CliRunner().invoke(app, ["records", *map(str, arguments)], env={"COLUMNS": "200"})
    assert isinstance(result.exception, SystemExit | None), result.exception
    assert status is None or result.exit_code == status, result.output
    return result


def imported(*arguments):
    document = json.loads(records("import", "--json", *arguments).stdout)
    return len(document["imported"]), [row["reason"] for row in document["passed_over"]]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def norms(x):
    """One operation, so there is one kernel whichever strategy wins."""
    return x.sum(axis=1)


def jitted():
    return tw.jit(norms, strict=True)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A bundle with a plan and its kernel, whose winner is not the default."""
    folder = tmp_path_factory.mktemp("tuned")
    with tw.settings(cache_dir=folder / "cache"):
        jitted().tune(X, budget=0.3)
        kernel, plan = archive.all_records()
        every = (b._replace(status="ok", median_ns=9.0, sample_count=1) for b in kernel.benchmarks)
        kernel = kernel._replace(benchmarks=tuple(every), selected=kernel.benchmarks[-1].name)
        archive.save(kernel)
        records("export", folder / "tuned.json")
    assert kernel.selected != kernel.declared
    return folder / "tuned.json", kernel, plan


def choice():
    return jitted().plan(X).kernels[0].selected.name


def test_imported_records_are_used(tuned, empty_cache):
    path, kernel, plan = tuned
    assert imported(path, path) == (2, [])
    assert archive.all_records() == [kernel, plan]
    with tw.settings(tune="cache-only"):
        assert choice() == kernel.selected


def test_records_for_other_machines_and_releases_are_passed_over(tuned, empty_cache, tmp_path):
    path, _, plan = tuned
    with tw.settings(threads=77):
        count, reasons = imported(path)
    assert count == 0 and all(each.endswith(" threads") for each in reasons)

    def with_policy(**flags):
        winner = plan.winner._replace(details={"policy": flags})
        return plan._replace(benchmarks=(winner,))

    for record, reason in [
        (plan._replace(checksum="0"), "made by another Tunewright"),
        (plan._replace(environment=plan.environment[:-64] + "0" * 64), "another Tunewright"),
        (plan._replace(backend="tpu"), "there is no device tpu"),
        (with_policy(fuse_all=True), "does not hold the policy"),
        (with_policy(recompute_up_to="6"), "wrong type"),
    ]:
        bundle.write(tmp_path / "one.json", [record])
        assert reason in records("import", tmp_path / "one.json").stdout
    assert archive.all_records() == []


def test_a_bundle_of_the_first_release_is_imported(empty_cache):
    with tw.settings(threads=77):
        count, reasons = imported(OLD)
    assert count == 0 and len(reasons) == 3 and all(r.startswith("made ") for r in reasons)
    assert imported("--all", OLD) == (3, [])
    assert archive.all_records() == bundle.read(OLD)


def test_a_winner_that_is_banned_here_stays_banned(tuned, empty_cache):
    path, kernel, _ = tuned
    archive.save(kernel.banning(kernel.selected, "it crashed"))
    assert imported(path) == (1, ["its winner is banned here"])


def test_exporting_keeps_other_machines_and_merges_bundles(tuned, empty_cache, tmp_path):
    path, kernel, plan = tuned
    records("export", tmp_path / "all.json", "--from", path, "--from", OLD)
    fresh = kernel._replace(benchmarks=kernel.benchmarks[:1], selected=kernel.declared)
    archive.save(fresh)
    archive.save(kernel._replace(backend="tpu"))
    records("export", "--applicable", tmp_path / "all.json")
    held = bundle.read(tmp_path / "all.json")
    assert len(held) == 5 and all(each in held for each in (fresh, plan, *bundle.read(OLD)))


def test_exporting_spoils_nothing(empty_cache, tmp_path):
    assert "no records" in records("export", tmp_path / "new.json", status=1).stderr
    (other := tmp_path / "package.json").write_text("{}")
    assert "not a bundle" in records("export", other, "--from", OLD, status=2).stderr
    assert "cannot write" in records("export", tmp_path / "a/b", "--from", OLD, status=2).stderr
    assert contents(tmp_path) == {other: b"{}"}


def test_exporting_fills_an_empty_file_and_replaces_no_locked_or_special_one(empty_cache, tmp_path):
    (target := tmp_path / "b.json").touch()
    records("export", target, "--from", OLD)
    assert bundle.read(target) == bundle.read(OLD)
    target.chmod(0o444)
    assert "read-only" in records("export", target, "--from", OLD, status=2).stderr
    os.mkfifo(pipe := tmp_path / "pipe")
    assert "not a regular file" in records("export", pipe, "--from", OLD, status=2).stderr
    assert pipe.is_fifo()


def test_whole_number_arguments_of_any_size_travel(empty_cache, tmp_path):
    function = tw.autotune([abs], warmup=0, samples=1)
    for number in (-5, 10**400):
        function.tune(number, budget=0.05)
    records("export", tmp_path / "b.json")
    with tw.settings(cache_dir=tmp_path / "other"):
        assert imported(tmp_path / "b.json") == (2, [])
        assert function.tune(-5).source == "cache"


def test_importing_into_a_cache_that_keeps_nothing_fails(tmp_path):
    (tmp_path / "file").touch()
    with tw.settings(cache_dir=tmp_path / "file/cache"), pytest.warns(RuntimeWarning):
        assert "cannot keep" in records("import", "--all", OLD, status=1).stderr


def damaged(data, rng):
    if rng.random() < 0.4:
        return damage.spliced(data, [damage.random_splice(rng, len(data))])
    document = json.loads(data)
    edits = [damage.random_edit(rng, document) for _ in range(3)]
    return json.dumps(damage.edited(document, edits)).encode()


def test_damaged_bundles_give_the_clear_error_and_change_nothing(tuned, empty_cache, tmp_path):
    path, kernel, plan = tuned
    bundle.write(small := tmp_path / "small", [kernel._replace(benchmarks=(kernel.winner,)), plan])
    rng, data, refused = random.Random(10), small.read_bytes(), 0
    for number in range(300):
        (bad := tmp_path / f"bad{number}.json").write_bytes(damaged(data, rng))
        shutil.rmtree(empty_cache, ignore_errors=True)
        archive.save(plan._replace(notes=("it was here before",)))
        before = contents(empty_cache)
        result = records("import", path, bad, status=None)
        if result.exit_code:
            refused += 1
            assert result.exit_code == 2
            assert result.stderr.startswith(f"tunewright: cannot use the bundle {bad}: ")
            assert contents(empty_cache) == before
            continue
        # What is still a bundle must be harmless.
        with tw.settings(bundle=bad, tune="cache-only"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The bundle")
            records("list")
            np.testing.assert_allclose(jitted()(X), norms(X), rtol=1e-5)
    assert 150 < refused < 300


def test_a_named_bundle_stands_alone_under_cache_only(tuned, empty_cache):
    path, kernel, _ = tuned
    archive.save(kernel._replace(selected=kernel.declared))
    with tw.settings(bundle=path, tune="cache-only"):
        assert choice() == kernel.selected
        assert kernel.selected in records("list").stdout
    with tw.settings(bundle=path, tune="explore"):
        before = tw.stats().trials
        jitted()(X)
        assert choice() == kernel.declared and tw.stats().trials == before


def test_bans_add_up_and_leave_the_bundle_alone(tuned, empty_cache, tmp_path):
    path, kernel, _ = tuned
    tuner = tw.tuning.Tuner(kernel.name)
    with tw.settings(bundle=shutil.copy(path, tmp_path), tune="cache-only"):
        twice = tuner.ban(tuner.ban(kernel, "first"), "second")
        assert sum(each.banned for each in twice.benchmarks) == 2
        assert choice() == twice.selected
    assert (tmp_path / path.name).read_bytes() == path.read_bytes()


def test_a_named_bundle_that_is_bad_or_for_another_machine(tuned, empty_cache, tmp_path):
    path, kernel, plan = tuned
    with (
        tw.settings(bundle=tmp_path / "absent.json", tune="cache-only"),
        pytest.raises(tw.ConfigError, match=r"cannot read the bundle .*absent\.json"),
    ):
        tw.jit(norms)(X)
    with (
        tw.settings(bundle=path, tune="cache-only", threads=77),
        pytest.warns(RuntimeWarning, match=r"no records for this machine.*made with \d+ threads"),
    ):
        jitted().plan(X)
    bundle.write(tmp_path / "stale.json", [kernel, plan._replace(checksum="0")])
    with (
        tw.settings(bundle=tmp_path / "stale.json", tune="cache-only"),
        pytest.warns(RuntimeWarning, match="norms.*unfit: made by another Tunewright"),
    ):
        jitted().plan(X)
    assert plan_records.refusal(plan) is None


PRODUCTION = """
    import hashlib, numpy as np, tunewright as tw

    @tw.jit(strict=True)
    def layer(x, w):
        y = np.tanh(x @ w)
        return y / y.sum(axis=0)

    @tw.kernel
    def total(x, out):
        for i in tw.tiles(x.shape[0]):
            acc = tw.zeros((i,), np.float32)
            for k in tw.tiles(x.shape[1]):
                acc += x[i, k].sum(axis=1)
            out[i] = acc

    by_name = tw.autotune({"slow": lambda n: sum(range(n)) * 0, "quick": lambda n: 0}, name="zero")
    x, w = np.random.default_rng(0).random((2, 200, 200), np.float32)
    out = np.zeros(200, np.float32)
    total(x, out), by_name(20_000)
    print(hashlib.sha256(layer(x, w).tobytes() + out.tobytes()).hexdigest())
    plan = layer.plan(x, w)
    print(plan.trace_summary, [k.selected.name for k in plan.kernels], total.compile(x, out).id)
    print(by_name.tune(20_000).selected)
    print(tw.stats().trials)
"""


@pytest.mark.slow
def test_production_repeats_the_tuned_run_bit_for_bit(cli, script, tmp_path, monkeypatch):
    def run(**env):
        for name, value in env.items():
            monkeypatch.setenv(f"TUNEWRIGHT_{name}", str(value))
        done = subprocess.run([sys.executable, job], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "bundle" not in done.stderr, done.stderr
        return done.stdout.splitlines()

    job = script(PRODUCTION)
    assert cli("tune", "--budget", 1, job).returncode == 0
    assert cli("records", "export", "tuned.json").returncode == 0
    expected = run(TUNE="cache-only", CACHE_DIR=tmp_path / "cache")
    assert expected[-2:] == ["quick", "0"]
    (tmp_path / "tuned.json").chmod(0o444)
    (tmp_path / "tunewright.toml").write_text('bundle = "tuned.json"')
    (tmp_path / "locked").mkdir(0o500)
    for cache in ("empty", "locked", "tuned.json/cannot-be-made"):
        assert run(CACHE_DIR=tmp_path / cache) == expected
