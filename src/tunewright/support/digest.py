"""Stable hashes for cache keys."""

from __future__ import annotations

import hashlib


def digest(*parts: str | bytes) -> str:
    """64 hex digits, equal in every process. `("ab", "c")` and `("a", "bc")` differ."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        hasher.update(len(data).to_bytes(8, "little"))
        hasher.update(data)
    return hasher.hexdigest()
