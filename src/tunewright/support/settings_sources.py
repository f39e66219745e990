"""Reads settings from files and the environment, and checks every value wherever it came from."""

from __future__ import annotations

import codecs
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tunewright.support.errors import ConfigError

FORMAT = 1
"""Of settings files. A file that names none is of format 1."""
_PREFIX = "TUNEWRIGHT_"
_MAX_THREADS = 4096
_TRUE, _FALSE = ("true", "on", "yes", "1"), ("false", "off", "no", "0")
# Most pyproject.toml files have no table of ours, and parsing them would slow every start.
_MAY_HAVE_TABLE = r"""(?m)tool["'\s.={]+tunewright|^\s*["']?tunewright["']?\s*(\.|=\s*\{)"""


def read_sources() -> dict[str, Any]:
    """The checked values of the nearest settings file, overlaid by the environment's."""
    values = _read_nearest_file()
    for variable, text in os.environ.items():
        if variable.startswith(_PREFIX) and text.strip():
            values |= parse_all({variable.removeprefix(_PREFIX): text}, variable)
    return values


def parse_all(
    given: Mapping[str, object], origin: str, folder: Path | None = None
) -> dict[str, Any]:
    """Check and normalise values. Relative paths start from `folder`, or the working folder."""
    values = {}
    for spelling, value in given.items():
        key = spelling.strip().lower().replace("-", "_")
        if key not in _PARSERS:
            raise ConfigError(f"{origin}: unknown setting {spelling!r}; {_suggest(key, _PARSERS)}")
        if key in values:
            raise ConfigError(f"{origin}: {key} is set twice")
        try:
            parsed = _PARSERS[key](value)
            if isinstance(parsed, Path):
                parsed = Path(os.path.abspath(folder / parsed if folder else parsed))
        except (ValueError, OSError) as problem:
            raise ConfigError(f"{origin}: {key} cannot be {value!r}; {problem}") from None
        values[key] = parsed
    return values


def _suggest(word: str, choices: Iterable[str]) -> str:
    import difflib

    options = list(choices)
    nearest = difflib.get_close_matches(word, options, n=1, cutoff=0)[0]
    return f"the nearest valid choice is {nearest!r} (of {', '.join(options)})"


def _word(value: object) -> str:
    return str(value).strip().lower().replace("_", "-")


def _one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = "off" if value is False else _word(value)
        if word not in choices:
            raise ValueError(_suggest(word, choices))
        return word

    return parse


def _or_auto(parse: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: None if value is None or _word(value) == "auto" else parse(value)


def _flag(value: object) -> bool:
    word = _word(value)
    if word not in _TRUE + _FALSE:
        raise ValueError(_suggest(word, ("true", "false")))
    return word in _TRUE


def _threads(value: Any) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = 0
    if isinstance(value, bool) or not 1 <= number <= _MAX_THREADS:
        raise ValueError(f"give a whole number from 1 to {_MAX_THREADS}, or 'auto'")
    return number


def _seconds(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise ValueError("give a number of seconds above zero, such as 2.5")
    return number


def _path(value: object) -> Path | None:
    if value is None:
        return None
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip():
        raise ValueError("give a path")
    if any(letter < " " for letter in text.strip()):
        raise ValueError("it has a control character (write backslashes inside 'single quotes')")
    os.fsencode(text)  # Fails where the locale cannot spell the name.
    return Path(os.path.expanduser(text.strip()))


_PARSERS: dict[str, Callable[[object], object]] = {
    "cache_dir": _path,
    "bundle": _path,
    "tune": _one_of("auto", "explore", "cache-only", "off"),
    "threads": _or_auto(_threads),
    "log": _one_of("off", "basic", "full"),
    "cpu_target": _or_auto(_one_of("sse", "avx2", "avx512", "neon")),
    "blas": _flag,
    "tf32": _flag,
    "budget": _seconds,
    "dump_ir": _flag,
    "compare_all": _flag,
}


def _read_nearest_file() -> dict[str, Any]:
    try:
        start = Path.cwd()
    except OSError:  # The working folder was deleted.
        return {}
    for folder in (start, *start.parents):
        for name, read in (("tunewright.toml", _own_table), ("pyproject.toml", _project_table)):
            path = folder / name
            if os.path.isfile(path) and (table := read(path)) is not None:
                if not isinstance(table, dict):
                    raise ConfigError(f"{path}: 'tunewright' must be a table of settings")
                return parse_all(_without_format(table, path), str(path), folder)
    return {}


def _without_format(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """It is checked first, since a newer format explains any key that is unknown."""
    spellings = [key for key in table if _word(key) == "format"]
    for version in (_word(table[key]).removesuffix(".0") for key in spellings):
        if version.isdecimal() and float(version) > FORMAT:
            raise ConfigError(f"{path}: it has format {version}, which needs a newer Tunewright")
        if version != str(FORMAT):
            raise ConfigError(f"{path}: format must be {FORMAT}, not {version!r}")
    return {key: value for key, value in table.items() if key not in spellings}


def _own_table(path: Path) -> object:
    try:
        table = _parse_toml(_read_text(path), path)
    except (OSError, UnicodeError) as problem:
        raise ConfigError(f"{path}: cannot be read as UTF-8 text: {problem}") from None
    # A table moved over from pyproject.toml often keeps its heading.
    for heading in ("tool", "tunewright"):
        if list(table) == [heading] and isinstance(table[heading], dict):
            table = table[heading]
    return table


def _project_table(path: Path) -> object:
    try:
        text = _read_text(path, errors="replace")
    except OSError:  # Perhaps another user's project, further up the tree.
        return None
    if not re.search(_MAY_HAVE_TABLE, text):
        return None
    tools = _parse_toml(text, path).get("tool")
    return tools.get("tunewright") if isinstance(tools, dict) else None


def _read_text(path: Path, errors: str = "strict") -> str:
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", errors)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as problem:
        place = re.search(r"at line (\d+)", str(problem))
        line = text.rstrip().split("\n")[: int(place[1]) if place else None][-1]
        raise ConfigError(f"{path}: not valid TOML: {problem}: {line.strip()!r}") from None
