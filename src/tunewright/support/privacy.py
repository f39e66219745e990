"""Whether another user could have changed a file, or what a path leads to."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST_LINKS = 40


def is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows guards the user's profile with ACLs instead.
        return True
    return status.st_uid in (os.geteuid(), 0) and not _is_open_to_others(status)


def exposed_place(folder: Path, *inner: str) -> str | None:
    """Where another user could change a folder, the way to it, or the way on through `inner`.

    None if nowhere. What does not exist yet counts as safe, so ask again after making it.
    """
    if not hasattr(os, "geteuid"):
        return None
    own = [os.path.join(folder, *inner[:count]) for count in range(len(inner) + 1)]
    with suppress(OSError):
        # In a user namespace, the system's folders belong to a stand-in for root.
        owners = os.geteuid(), 0, os.stat("/").st_uid
        for place, status in _way_to(own[-1]):
            # Under the sticky bit, as in /tmp, others can add names but cannot replace ours.
            is_fixed = stat.S_ISLNK(status.st_mode) or status.st_mode & stat.S_ISVTX
            if status.st_uid not in owners or (_is_open_to_others(status) and not is_fixed):
                return place
    with suppress(OSError):
        return next((place for place in own if not is_private(os.stat(place))), None)
    return None


def make_private_folder(folder: Path) -> None:
    """With its missing parents, whatever the umask."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except FileNotFoundError:
        if folder.parent == folder:
            raise
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def _is_open_to_others(status: os.stat_result) -> bool:
    # Where each user has a group of their own, folders are group-writable by default.
    shared_group = status.st_mode & stat.S_IWGRP and status.st_gid != status.st_uid
    return bool(shared_group or status.st_mode & stat.S_IWOTH)


def _way_to(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each folder and link that the system passes as it resolves the path."""
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    here, names, links = "/", whole.split("/")[::-1], 0
    while names and links <= _MOST_LINKS:
        place = os.path.normpath(os.path.join(here, names.pop()))
        yield place, (status := os.lstat(place))
        if stat.S_ISLNK(status.st_mode):
            target, links = os.readlink(place), links + 1
            names += target.split("/")[::-1]
            here = "/" if os.path.isabs(target) else here
        else:
            here = place
