import errno
import os
import signal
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


@pytest.mark.parametrize("steps_up", range(5))
def test_no_folder_on_the_way_to_an_entry_may_be_open_to_others(store, steps_up):
    store.put("a", b"data")
    folder = store.entries()[0].path.parents[steps_up]
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match=f"can write to {folder}\\.") as caught:
        store.put("a", b"other")
        assert store.get("a") is None and store.clear() == 0
    assert len(caught) == 1
    folder.chmod(0o700)
    assert store.get("a") == b"data"


def test_the_sticky_bit_guards_a_parent_but_not_the_cache_itself(store, empty_cache):
    empty_cache.parent.chmod(0o1777)
    store.put("a", b"data")
    assert store.get("a") == b"data"
    empty_cache.chmod(0o1777)
    expect_one_warning(store, "other users can write")


@pytest.mark.parametrize("exposed", ["near", "middle", "far"])
def test_links_are_followed_only_through_private_folders(tmp_path, exposed):
    for name in ("near", "middle", "far", "far/cache"):
        (tmp_path / name).mkdir(0o700)
    (tmp_path / "near/link").symlink_to("../middle/link")
    (tmp_path / "middle/link").symlink_to(tmp_path / "far/cache")
    store = Store(tmp_path / "near/link", "code")
    store.put("a", b"data")
    assert store.get("a") == b"data"
    (tmp_path / exposed).chmod(0o777)
    expect_one_warning(store, f"can write to {tmp_path / exposed}")


def test_a_link_to_itself_warns_once(store, empty_cache):
    empty_cache.symlink_to(empty_cache)
    expect_one_warning(store, "cannot be written")


@pytest.mark.parametrize("part", ["", "cache", "cache/store-v1"])
def test_a_folder_of_another_user_is_not_trusted(store, tmp_path, monkeypatch, part):
    def with_other_owner(look):
        def looking(path, **options):
            status = look(path, **options)
            is_theirs = os.path.normpath(path) == str(tmp_path / part)
            return os.stat_result((*status[:4], 54321, *status[5:])) if is_theirs else status

        return looking

    store.put("a", b"data")
    monkeypatch.setattr(os, "stat", with_other_owner(os.stat))
    monkeypatch.setattr(os, "lstat", with_other_owner(os.lstat))
    expect_one_warning(store, "other users can write")


def test_missing_parents_are_made_private_under_any_umask(tmp_path):
    store, umask = Store(tmp_path / "a/b/cache", "code"), os.umask(0)
    try:
        store.put("a", b"data")
    finally:
        os.umask(umask)
    assert store.get("a") == b"data"
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


KILLED = """
import os, signal, sys
from tunewright.support import store

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

def cut_short(draft, _):
    os.truncate(draft, 100)
    die()

if sys.argv[1] == "renamed":
    os.remove = die
else:
    os.replace = cut_short if sys.argv[1] == "writing" else die
section = store.open_store("code")
with section.claim("a"):
    section.put("a", b"new" * 1000)
"""


@pytest.mark.parametrize("moment", ["writing", "written", "renamed"])
def test_a_killed_writer_leaves_a_whole_entry_no_lock_and_no_lasting_draft(
    store, empty_cache, moment
):
    store.put("a", b"old")
    environment = {**os.environ, "TUNEWRIGHT_CACHE_DIR": str(empty_cache)}
    killed = subprocess.run([sys.executable, "-c", KILLED, moment], env=environment, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert list(store.values()) == [b"new" * 1000 if moment == "renamed" else b"old"]
    with store.claim("a") as granted:
        assert granted
    store.put("a", b"later")
    drafts = list(empty_cache.rglob("*.tmp"))
    assert len(drafts) == (moment != "renamed")  # For all that is known, its writer lives.
    for leftover in [*drafts, *empty_cache.rglob("*.lock")]:
        os.utime(leftover, (0, 0))
    store.put("a", b"last")
    assert [path for path in empty_cache.rglob("*") if path.is_file()] == [store.entries()[0].path]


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
