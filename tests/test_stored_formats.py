"""Files that released versions wrote. They are never regenerated: a new format gets a new file."""

import shutil
from pathlib import Path

from tunewright.support import settings
from tunewright.support.settings_sources import read_sources
from tunewright.tuning.records import archive, bundle
from tunewright.tuning.records.record import address_of

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_bundle_of_format_1():
    sort, kernel, plan = bundle.read(FIXTURES / "records/bundle-1.json")
    assert (sort.name, sort.selected, sort.winner.sample_count) == ("sort", "quick", 7)
    assert [each.status for each in sort.benchmarks] == ["ok", "wrong"]
    assert kernel.winner.details["tile"] == [64]
    assert plan.winner.details["policy"]["recompute_up_to"] == 6


def test_a_record_store_of_format_1(empty_cache):
    shutil.copytree(FIXTURES / "records/cache-1", empty_cache)
    for path in (empty_cache, *empty_cache.rglob("*")):
        path.chmod(0o700)
    records = bundle.read(FIXTURES / "records/bundle-1.json")
    assert [archive.load(each.address) for each in records] == records
    sort = records[0]
    family = address_of(sort.name, sort.family, sort.backend, sort.environment)
    assert archive.family_members(family) == {sort.key: sort.sizes}


def test_a_settings_file_of_the_first_release(tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "settings/tunewright-0.1.toml", tmp_path / "tunewright.toml")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNEWRIGHT_CACHE_DIR")
    monkeypatch.delenv("TUNEWRIGHT_TUNE")
    assert settings.Settings(**read_sources()) == settings.Settings(
        tune="cache-only",
        budget=0.5,
        threads=3,
        cpu_target="sse",
        blas=False,
        tf32=True,
        cache_dir=tmp_path / "cache",
        bundle=tmp_path / "tuned/records.json",
        log="basic",
        dump_ir=True,
        compare_all=True,
    )
