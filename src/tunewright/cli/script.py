"""Runs a user's script in this process, as `python SCRIPT ARGS` would."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TextIO

from tunewright.cli import output
from tunewright.support.settings_sources import parse_all
from tunewright.tuning.records import archive

_INTERRUPTED = 130
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Ending(NamedTuple):
    """`problem` completes the sentence "the script ...", unless the script ended well."""

    status: int
    problem: str | None = None

    @property
    def was_interrupted(self) -> bool:
        return self.status == _INTERRUPTED


def source_of(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as problem:
        output.fail(f"cannot read the script {path}: {problem.strerror}", output.USAGE_ERROR)


def budget_setting(budget: float | None) -> dict[str, Any]:
    """Also checks the other settings: a bad one is the command's error, not the script's."""
    with output.errors_as_messages():
        archive.named_bundle()
        return {} if budget is None else parse_all({"budget": budget}, "--budget")


def run(
    path: str, source: bytes, arguments: Sequence[str], waits_for_threads: bool = True
) -> Ending:
    """The script stays `__main__` afterwards, since its exit handlers have yet to run."""
    filename = os.path.abspath(path)
    module = ModuleType("__main__")
    module.__file__, module.__loader__ = filename, SourceFileLoader("__main__", filename)
    sys.modules["__main__"] = module
    sys.argv = [path, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))

    process = os.getpid()
    ending = _execute(source, filename, module)
    if os.getpid() != process:  # A child that the script forked: the summary is the parent's.
        sys.exit(ending.status)
    if waits_for_threads and not ending.was_interrupted:
        _wait_for_threads()
    return ending


def divert_stdout() -> TextIO:
    """Send all later output to stderr, even a child process's, and return the real stdout."""
    real = keep_stdout()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = open(  # noqa: SIM115 - open until the process ends
        sys.stdout.fileno(), "w", buffering=1, encoding=real.encoding, closefd=False
    )
    return real


def keep_stdout() -> TextIO:
    """A copy of stdout, which works even if the script replaces or closes its own."""
    sys.stdout.flush()
    copy = os.dup(sys.stdout.fileno())
    return open(copy, "w", encoding=sys.stdout.encoding, errors="backslashreplace")


def _execute(source: bytes, filename: str, module: ModuleType) -> Ending:
    stdout, stderr = sys.stdout, sys.stderr
    try:
        try:
            exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
        finally:
            sys.stderr = stderr
            if not stdout.closed:
                stdout.flush()
    except SystemExit as request:
        return _requested(request.code)
    except KeyboardInterrupt:
        return Ending(_INTERRUPTED, "was interrupted")
    except BaseException as error:
        _print_traceback(error)
        return Ending(1, f"raised {type(error).__name__}")
    return Ending(0)


def _print_traceback(error: BaseException) -> None:
    """Without Tunewright's frames, also in the errors that led to this one."""
    whole = traceback.TracebackException.from_exception(error)
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_PACKAGE)]
        waiting += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    print(*whole.format(), sep="", end="", file=sys.stderr)


def _requested(code: object) -> Ending:
    if code is not None and not isinstance(code, int):
        print(code, file=sys.stderr)
        code = 1
    return Ending(int(code), f"exited with status {int(code)}") if code else Ending(0)


def _wait_for_threads() -> None:
    """As Python does before it exits: the script's threads may still be calling functions."""
    # Joining them by hand would wait for ever on the idle workers of an executor left open.
    threading._shutdown()  # type: ignore[attr-defined]
