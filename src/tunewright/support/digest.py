"""Stable hashes for cache keys."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator


def digest(*parts: str | bytes) -> str:
    """64 hex digits, equal in every process. `("ab", "c")` and `("a", "bc")` differ."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()


def own_source(
    package: str, skips: Callable[[str, list[str]], bool] = lambda folder, names: False
) -> Iterator[bytes]:
    """The Python files in and below a package of ours, such as `graph/planning`, in one order."""
    root = os.path.join(os.path.dirname(os.path.dirname(__file__)), package)
    for folder, inner, names in os.walk(root):
        if skips(os.path.basename(folder), names):
            inner.clear()
            continue
        inner.sort()
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb") as source:
                yield source.read()
