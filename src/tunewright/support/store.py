"""The on-disk store: one checksummed file per entry, written by atomic rename.

Entries live in `<cache>/store-v1/<section>/<shard>/<hash of the key>`. Each shard has its share of
the size limit, so a write keeps the bound by scanning one small folder. A bad entry is a miss, and
a folder that cannot be used costs one warning. Entries hold machine code, so nothing that another
user could have written is read.
"""

from __future__ import annotations

import math
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tunewright.support import settings
from tunewright.support.digest import digest
from tunewright.support.files import replacing
from tunewright.support.privacy import exposed_place, is_private, make_private_folder

SECTION_LIMIT = 512 * 2**20
_LAYOUT = "store-v1"
_MAGIC = b"tunewright-entry-1\n"
_DIGEST = 64
_CHECKSUM_END = len(_MAGIC) + _DIGEST
_SHARDS = 256
_BLOCK = 4096  # The least that a file occupies.
_HOUR = 3600.0
_LIFETIMES = {".tmp": _HOUR, ".lock": 24 * _HOUR}

_warned: dict[Path | None, object] = {}


class Entry(NamedTuple):
    path: Path
    size: int
    last_used: float


def cache_folder() -> Path | None:
    """The folder in the settings, else the platform's own; None for a user without a home."""
    chosen = settings.current().cache_dir
    if chosen is not None:
        return chosen
    import platformdirs

    try:
        folder = Path(platformdirs.user_cache_dir("tunewright", appauthor=False))
    except (KeyError, OSError, RuntimeError):
        return None
    return folder if folder.is_absolute() else None


def open_store(section: str) -> Store:
    """One section of the current cache folder. Nothing is created before the first write."""
    return Store(cache_folder(), section)


def sections() -> list[str]:
    """The sections that the current cache folder has."""
    root = cache_folder()
    return sorted(found.name for found in _scan(root / _LAYOUT) if found.is_dir()) if root else []


class Store:
    def __init__(self, root: Path | None, section: str, limit: int = SECTION_LIMIT) -> None:
        self.root = root
        self.section = section
        self.limit = limit

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        return self._read(path) if path else None

    def put(self, key: str, data: bytes) -> None:
        try:
            if (path := self._path_to_write(key)) is None:
                return
            with replacing(path, _open_private) as file:
                file.write(_header(path, data) + data)
        except OSError as problem:
            self._warn(f"cannot be written ({problem.strerror})")
            return
        _evict(_swept(_entries_in(path.parent)), self.limit // _SHARDS, keep=path)

    @contextmanager
    def claim(self, key: str) -> Iterator[bool]:
        """Try, without waiting, to be the one process that works on a key.

        A claim ends with its process. Where locks do not work, every claim is granted.
        """
        import filelock

        lock, granted = None, True
        try:
            if path := self._path_to_write(key):
                lock = filelock.FileLock(path.with_suffix(".lock"), mode=0o600)
                lock.acquire(timeout=0)
        except filelock.Timeout:
            lock, granted = None, False
        except (OSError, NotImplementedError):
            lock = None
        try:
            yield granted
        finally:
            if lock is not None:
                lock.release()

    def entries(self) -> list[Entry]:
        return [entry for entry in self._files() if not entry.path.suffix]

    def values(self) -> Iterator[bytes]:
        """The contents of every sound entry. Listing does not count as use."""
        for entry in self.entries():
            if (data := self._read(entry.path, touch=False)) is not None:
                yield data

    def prune(self, max_bytes: int | None = None, max_age: float | None = None) -> int:
        """Remove damaged entries, those unused for `max_age` seconds, and then the least recently
        used until `max_bytes` remain. Gives the number of entries removed."""
        before, now = len(self.entries()), time.time()
        for entry in _swept(self._files()):
            if not entry.path.suffix:
                expired = max_age is not None and now - entry.last_used > max_age
                if expired or self._read(entry.path, touch=False) is None:
                    _remove(entry.path)
        _evict(self.entries(), self.limit if max_bytes is None else max_bytes)
        return max(0, before - len(self.entries()))

    def clear(self) -> int:
        """Remove every entry, and give their number."""
        return self.prune(max_age=-math.inf)

    def _files(self) -> list[Entry]:
        folder = self._folder()
        shards = [self._folder(found.name) for found in _scan(folder)] if folder else []
        return [entry for shard in shards if shard for entry in _entries_in(shard)]

    def _path(self, key: str) -> Path | None:
        name = digest(self.section, key)
        shard = self._folder(name[:2])
        return shard / name if shard else None

    def _path_to_write(self, key: str) -> Path | None:
        if (path := self._path(key)) and not path.parent.is_dir():
            make_private_folder(path.parent)
            return self._path(key)  # Another user may have made one of the folders first.
        return path

    def _folder(self, *shard: str) -> Path | None:
        if self.root is None:
            self._warn("is unknown, as there is no home folder")
            return None
        if place := exposed_place(self.root, _LAYOUT, self.section, *shard):
            self._warn(f"is not used, as other users can write to {place}")
            return None
        return self.root.joinpath(_LAYOUT, self.section, *shard)

    def _read(self, path: Path, touch: bool = True) -> bytes | None:
        try:
            with open(path, "rb") as file:
                status = os.fstat(file.fileno())
                if not is_private(status):
                    return None
                header, data = file.read(_CHECKSUM_END), file.read()
        except OSError:
            return None
        if header != _header(path, data):
            return None
        if touch and time.time() - status.st_mtime > _HOUR:
            with suppress(OSError):
                os.utime(path)
        return data

    def _warn(self, problem: str) -> None:
        mine = object()
        if _warned.setdefault(self.root, mine) is mine:
            where = f"The cache folder {self.root}" if self.root else "The cache folder"
            warnings.warn(
                f"{where} {problem}. Compiled code and tuning records will not be kept; "
                "set TUNEWRIGHT_CACHE_DIR to a private, writable folder.",
                RuntimeWarning,
                stacklevel=2,
            )


def _header(path: Path, data: bytes) -> bytes:
    # The name is in the checksum, so an entry copied over another one is a miss.
    return _MAGIC + digest(path.name, data).encode()


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def _entries_in(shard: Path) -> list[Entry]:
    entries = []
    for found in _scan(shard):
        stem = found.name.partition(".")[0]
        if len(stem) != _DIGEST or stem[:2] != shard.name:  # Someone else's file.
            continue
        with suppress(OSError):  # Another process may have removed it meanwhile.
            status = found.stat()
            entries.append(Entry(Path(found.path), status.st_size, status.st_mtime))
    return entries


def _swept(files: list[Entry]) -> list[Entry]:
    """Removes the drafts and locks that no live process can be using, and gives the rest."""
    now, kept = time.time(), []
    for each in files:
        if now - each.last_used > _LIFETIMES.get(each.path.suffix, math.inf):
            _remove(each.path)
        else:
            kept.append(each)
    return kept


def _evict(entries: list[Entry], limit: int, keep: Path | None = None) -> None:
    total, now = sum(max(entry.size, _BLOCK) for entry in entries), time.time()
    for entry in sorted(entries, key=lambda entry: entry.last_used):
        if total <= limit:
            return
        in_use = entry.path.suffix and now - entry.last_used < _HOUR
        if entry.path != keep and not in_use:
            _remove(entry.path)
            total -= max(entry.size, _BLOCK)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
