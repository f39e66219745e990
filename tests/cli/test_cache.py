"""`tunewright cache`, in a folder that also holds other files."""

import json
import os
import time

import pytest
from typer.testing import CliRunner

from tunewright.cli.main import app
from tunewright.support.store import open_store

DAY = 86400


def cache(*arguments):
    return CliRunner().invoke(app, ["cache", *arguments])


def held():
    sections = json.loads(cache("info", "--json").stdout)["sections"]
    return {section["name"]: section["entries"] for section in sections}


@pytest.fixture
def filled(empty_cache):
    """Three kernels of 10 kB, last used 1, 10 and 20 days ago, and a record of 30 days."""
    for section, days in (("kernels", 1), ("kernels", 10), ("kernels", 20), ("records", 30)):
        store = open_store(section)
        store.put(f"{days}", bytes(10_000))
        newest = max(store.entries(), key=lambda entry: entry.last_used)
        os.utime(newest.path, (time.time() - days * DAY,) * 2)
    return empty_cache


def test_info(filled):
    assert held() == {"kernels": 3, "records": 1}
    text = " ".join(cache("info").stdout.split())
    assert text.startswith(str(filled)) and "total 4 40.3 kB" in text


def test_info_says_that_an_open_folder_is_not_used(filled):
    filled.chmod(0o777)
    with pytest.warns(match="other users"):
        assert "It is not used, as other users can write to" in cache("info").stdout


def test_a_missing_folder_is_empty_and_stays_missing(empty_cache):
    assert held() == {}
    assert cache("prune").stdout == cache("clear").stdout == "Removed 0 entries, 0 bytes.\n"
    assert not empty_cache.exists()


def test_prune_by_age(filled):
    assert "Removed 0 entries" in cache("prune").stdout
    assert "Removed 2 entries" in cache("prune", "--max-age", "2W").stdout
    assert held() == {"kernels": 2, "records": 0}


def test_prune_by_size_keeps_records_and_recent_code(filled):
    cache("prune", "--max-size", "25 kB")
    assert held() == {"kernels": 1, "records": 1}
    assert open_store("kernels").get("1")


@pytest.mark.parametrize(
    "option", ["--max-age=30", "--max-age=-1d", "--max-size=nan", "--max-size=1x", "--max-size="]
)
def test_a_bad_limit_removes_nothing(filled, option):
    result = cache("prune", option)
    assert result.exit_code == 2 and option.partition("=")[0] in result.stderr
    assert held() == {"kernels": 3, "records": 1}


def test_other_files_stay(filled):
    shard = open_store("kernels").entries()[0].path.parent
    places = [filled, filled / "kernels", *shard.parents[:2], shard, shard.parent / "zz"]
    others = [place / name for place in places for name in ("notes", "notes.txt")]
    for other in others:
        other.parent.mkdir(exist_ok=True)
        other.write_text("mine")
        os.utime(other, (0, 0))
    cache("prune", "--max-age", "15d")
    assert "Removed 2 entries" in cache("clear").stdout
    assert not any(held().values())
    assert all(other.exists() for other in others)
