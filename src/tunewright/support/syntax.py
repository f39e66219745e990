"""Parses Python's source, on any thread."""

from __future__ import annotations

import ast
from contextlib import suppress

_ATTEMPTS = 20


def parse(source: str | bytes) -> ast.Module:
    """CPython 3.11 counts the depth of all threads' trees in one variable.

    So a parse fails if a finalizer lets another thread start one meanwhile.
    """
    for _ in range(_ATTEMPTS - 1):
        with suppress(SystemError):
            return ast.parse(source)
    return ast.parse(source)
