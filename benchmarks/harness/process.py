"""Runs an object in a process of its own, which is stopped between requests.

BLAS, PyTorch and Tunewright all keep threads that spin after a call. Stopping the process keeps
them off the cores while another contestant is timed.
"""

from __future__ import annotations

import contextlib
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

_ROOT = Path(__file__).resolve().parents[2]
_CAN_STOP = hasattr(signal, "SIGSTOP")


class WorkerError(Exception):
    """A request raised, took too long, or ended the worker."""


class Worker:
    """An instance of the class named "module:Class", whose methods take and return JSON."""

    def __init__(self, served: str, env: Mapping[str, str], timeout: float = 300.0) -> None:
        self.timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, served],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=_ROOT,
            env={**os.environ, **env},
            text=True,
            # A group takes in the compilers it starts, and the system hangs it up if we are killed.
            process_group=0 if _CAN_STOP else None,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, **arguments: Any) -> Any:
        expired = threading.Event()
        watchdog = threading.Timer(self.timeout, lambda: (expired.set(), self._kill()))
        watchdog.start()
        try:
            line = self._exchange(json.dumps([method, arguments]))
        finally:
            watchdog.cancel()
        if not line:
            self._process.wait()
            if expired.is_set():
                raise WorkerError(f"no answer in {self.timeout:g} s")
            raise WorkerError(self._last_words())
        reply = json.loads(line)
        if "error" in reply:
            raise WorkerError(reply["error"])
        return reply["value"]

    def close(self) -> None:
        self._kill()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.stdout.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, request: str) -> str:
        self._signal("SIGCONT")
        try:
            print(request, file=self._process.stdin, flush=True)
            return self._process.stdout.readline()
        except BrokenPipeError:
            return ""
        finally:
            self._signal("SIGSTOP")

    def _signal(self, name: str) -> None:
        if _CAN_STOP and self.alive:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, getattr(signal, name))

    def _kill(self) -> None:
        self._signal("SIGKILL")
        self._process.kill()

    def _last_words(self) -> str:
        self._log.seek(0)
        tail = self._log.read().decode(errors="replace").strip().splitlines()[-5:]
        return "\n".join([f"the process ended with status {self._process.returncode}", *tail])


def _serve(served: str) -> None:
    # Whatever a library prints goes to the log, not into the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    instance = pkgutil.resolve_name(served)()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"value": getattr(instance, method)(**arguments)}
        except Exception as error:
            headline = traceback.format_exception_only(error)[0].strip()
            reply = {"error": f"{headline}\n{traceback.format_exc()}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
