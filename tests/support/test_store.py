import errno
import os
import subprocess
import sys

import pytest

from tunewright.support import store as store_module
from tunewright.support.digest import digest
from tunewright.support.store import Store, open_store, sections


@pytest.fixture
def store(empty_cache):
    return open_store("code")


def test_digest_keeps_parts_apart():
    assert len({digest("ab", "c"), digest("a", "bc"), digest("abc"), digest("abc", "")}) == 4


def test_entries_come_back_and_are_private(store, empty_cache):
    assert store.get("../a") is None and not empty_cache.exists()
    store.put("../a", b"old")
    store.put("../a", b"new")
    assert open_store("code").get("../a") == b"new"
    assert open_store("other").get("../a") is None
    assert sections() == ["code"]
    assert not any(path.stat().st_mode & 0o077 for path in [empty_cache, *empty_cache.rglob("*")])


def test_any_damage_is_a_miss_and_can_be_rebuilt(store):
    store.put("a", b"payload")
    [entry] = store.entries()
    sound = entry.path.read_bytes()
    for n in range(len(sound)):
        for damaged in (sound[:n], sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :]):
            entry.path.write_bytes(damaged)
            assert store.get("a") is None
    store.put("a", b"payload")
    assert store.get("a") == b"payload"


def test_an_entry_under_another_name_is_a_miss(store):
    store.put("a", b"1")
    store.put("b", b"2")
    first, second = store.entries()
    first.path.replace(second.path)
    assert store.get("a") is store.get("b") is None


def test_eight_processes_fill_one_empty_cache(store, empty_cache):
    script = """
from tunewright.support.store import open_store
store = open_store("code")
for key in "abcdefgh":
    store.put(key, key.encode() * 50_000)
    assert store.get(key) == key.encode() * 50_000
"""
    environment = {**os.environ, "TUNEWRIGHT_CACHE_DIR": str(empty_cache)}
    command = [sys.executable, "-W", "error", "-c", script]
    children = [subprocess.Popen(command, env=environment) for _ in range(8)]
    assert [child.wait() for child in children] == [0] * 8
    assert sorted(store.values()) == [key.encode() * 50_000 for key in "abcdefgh"]


def expect_one_warning(store, message):
    with pytest.warns(RuntimeWarning, match=message) as caught:
        for key in "ab":
            store.put(key, b"data")
            assert store.get(key) is None
            with store.claim(key) as granted:
                assert granted
    assert len(caught) == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_warns_once_and_still_reads(store, empty_cache, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    store.put("earlier", b"kept")
    monkeypatch.setattr(os, "replace", refuse)
    expect_one_warning(store, os.strerror(code))
    assert store.get("earlier") == b"kept"
    assert not list(empty_cache.rglob("*.tmp"))


def test_a_file_in_place_of_the_folder_warns_once(store, empty_cache):
    empty_cache.write_text("mine")
    expect_one_warning(store, "cannot be written")
    assert empty_cache.read_text() == "mine"


def test_no_home_folder_warns_once(monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda *_, **__: "~/.cache/tunewright")
    monkeypatch.setattr(store_module, "_warned", {})
    with store_module.settings.override(cache_dir=None):
        expect_one_warning(open_store("code"), "no home folder")


def test_what_others_can_write_is_not_trusted(store, empty_cache):
    store.put("a", b"data")
    store.entries()[0].path.chmod(0o666)
    assert store.get("a") is None
    store.put("a", b"data")
    empty_cache.chmod(0o777)
    expect_one_warning(store, "other users can write")


def test_writes_keep_the_bound(tmp_path):
    store = Store(tmp_path, "code", limit=2**20)
    for number in range(600):
        store.put(str(number), bytes(4000))
    assert sum(entry.size for entry in store.entries()) <= 2**20
    assert store.get("599") == bytes(4000)


def test_pruning_spares_what_was_used_and_clearing_spares_other_files(store, empty_cache):
    for key in "abc":
        store.put(key, key.encode())
    (empty_cache / "notes.txt").write_text("mine")
    for entry in store.entries():
        os.utime(entry.path, (0, 0))
    store.get("b")
    assert store.prune(max_bytes=8192) == 1
    assert store.prune(max_age=60) == 1
    assert list(store.values()) == [b"b"]
    assert store.clear() == 1
    assert store.entries() == [] and (empty_cache / "notes.txt").exists()


def test_a_claim_has_one_holder(store):
    with store.claim("a") as first, store.claim("a") as second, store.claim("b") as other:
        assert (first, second, other) == (True, False, True)
    with store.claim("a") as later:
        assert later
