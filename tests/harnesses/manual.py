"""The manual's pages, and the fenced blocks in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def fenced(page):
    """The language and the text of each block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def blocks(language, pages=PAGES):
    return [text for page in pages for its, text in fenced(page) if its == language]


def commands(*start):
    """The words of each shell command that starts so, without the variables that it sets."""
    found = []
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        words = shlex.split(re.sub(r"^(\w+=\S* +)*(\.venv/bin/)?", "", line), comments=True)
        if words and tuple(words[: len(start)]) == start:
            found.append(words)
    return found
