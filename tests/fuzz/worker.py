"""A child process that does the risky work, so that a crash or a hang is just one more verdict."""

import faulthandler
import multiprocessing
import re
import signal
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from tests.harnesses.assembling import assemble_too

MOST_JOBS = 400
"""Compiled code is never unloaded, so a process is replaced after so many."""


class Verdict(NamedTuple):
    value: Any = None
    fault: str = ""
    """Equal for failures of one kind."""
    details: str = ""


def _kind_of(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    headline = next(iter(str(error).strip().splitlines()), "")
    headline = re.sub(r"`[^`]*`|\(.*\)|-?\d+|/\S+", "_", headline)[:90]
    return f"{type(error).__name__} in {Path(frame.filename).stem}.{frame.name}: {headline}"


def _serve(connection):
    faulthandler.enable()
    assemble_too()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(Verdict(function(*arguments)))
        except BaseException as error:  # pytest's failures are no `Exception`.
            connection.send(Verdict(None, _kind_of(error), traceback.format_exc(-8)))


class Worker:
    def __init__(self, patience):
        self.patience, self._process, self._jobs = patience, None, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def call(self, function, *arguments):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        self._connection.send((function, arguments))
        if not self._connection.poll(self.patience):
            self.stop()
            return Verdict(fault="hang", details=f"no answer within {self.patience} s")
        try:
            verdict = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join(10)
            return Verdict(fault="crash", details=f"the process ended with status {self.stop()}")
        self._jobs += 1
        # A device that has failed may stay lost for the process.
        if self._jobs >= MOST_JOBS or re.search("DeviceError|CUDA", verdict.fault):
            self.stop()
        return verdict

    def stop(self):
        process, self._process, self._jobs = self._process, None, 0
        if process is None:
            return None
        process.kill()
        process.join()
        self._connection.close()
        return process.exitcode
