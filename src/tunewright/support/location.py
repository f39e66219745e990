"""Places in the user's source."""

from __future__ import annotations

import linecache
import os
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()
