"""What only Linux has stays in `support/system.py`, and what Windows lacks in a few files."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

import tunewright
from tests.platforms.elsewhere import MISSING, MISSING_MODULES

SOURCE = Path(tunewright.__file__).parent
# Triton itself runs only on Linux.
MAY_NEED_LINUX = ("support/system.py", "backends/triton/")
# Each asks first whether the system has what it needs, or is reached only through one that does.
MAY_NEED_POSIX = (
    *MAY_NEED_LINUX,
    "backends/cpu/native/linker.py",
    "backends/cpu/native/pool.py",
    "backends/cpu/native/team.py",
    "integrations/dask/worker.py",
    "megakernel/io.py",
    "support/forks.py",
    "support/privacy.py",
    "tuning/timing/isolation.py",
)
LINUX_WORDS = re.compile(
    r"""["']/?(proc|sys|dev)/\w|\.so["'.]|sys\.platform|os\.name\b|platform\.system"""
    r"|cgroup|futex|prctl|syscall|sched_(?!yield)|MADV_|__errno_location|epoll|eventfd|memfd"
)


def linux_uses(text):
    return [found[0] for found in LINUX_WORDS.finditer(text)] + missing_on("darwin", text)


def missing_on(system, text):
    used = re.findall(r"(?<![\w.])(os|mmap|time|signal)\.(\w+)", text)
    modules = []
    for line in re.findall(r"^ *((?:from \w+ )?import (?:\([^)]*\)|[\w, ]+$))", text, re.M):
        (statement,) = ast.parse(line).body
        names = [alias.name for alias in statement.names]
        if isinstance(statement, ast.ImportFrom):
            used += [(statement.module, name) for name in names]
            names = [statement.module]
        modules += [name for name in names if name in MISSING_MODULES[system]]
    missing = MISSING[system]
    return modules + [f"{m}.{name}" for m, name in used if re.fullmatch(missing.get(m, ""), name)]


@cache
def sources():
    return {p.relative_to(SOURCE).as_posix(): p.read_text("utf-8") for p in SOURCE.rglob("*.py")}


def strays(find, allowed):
    found = {name: find(text) for name, text in sources().items() if not name.startswith(allowed)}
    return {name: uses for name, uses in found.items() if uses}


def test_what_only_linux_has_is_asked_for_in_one_module():
    assert strays(linux_uses, MAY_NEED_LINUX) == {}


def test_what_windows_lacks_does_not_spread():
    assert strays(lambda text: missing_on("win32", text), MAY_NEED_POSIX) == {}


@pytest.mark.parametrize(
    "text",
    [
        'open("/proc/self/maps")',
        "os.sched_getaffinity(0)",
        "from os import (\n    getpid,\n    pipe2,\n)",
        "c.futex(word)",
        'if sys.platform == "linux": pass',
    ],
)
def test_a_stray_call_to_linux_is_seen(text):
    assert linux_uses(text)


@pytest.mark.parametrize("text", ["os.fork()", "    import fcntl", "from time import clock_getres"])
def test_a_stray_call_to_posix_is_seen(text):
    assert missing_on("win32", text) and not linux_uses(text)
