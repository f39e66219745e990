"""Compiles an emitted module down to a GPU's own code, with no GPU present."""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from tunewright.backends.records import CompiledKernel
from tunewright.backends.triton.host import driver
from tunewright.backends.triton.host.compiler import compile_function, usual_facts
from tunewright.backends.triton.host.module import module_from
from tunewright.backends.triton.launch_record import Launch
from tunewright.support import errors
from tunewright.support.forks import after_fork

Assembly = dict[str, Any]
"""The function's `name`, its `shared` memory in bytes, and the text of each stage.

The stages are `ttir`, `ttgir`, `llir`, and `ptx` or `amdgcn`.
"""


def assemble(
    compiled: CompiledKernel, target: str, *, aligned: bool = True, fallbacks: bool = False
) -> list[Assembly]:
    """Each phase's first function, as a launch on arrays of round sizes would compile it.

    Without `aligned`, nothing is a multiple of anything. `fallbacks` adds the other functions.
    """
    if compiled.language == "blas":
        return []
    request: list[Any] = [compiled.payload, target, aligned, fallbacks]
    if driver.interpreting() or driver.imported_to_interpret():
        return _helper.ask(request)
    return _assemble(*request)


def _assemble(source: str, target: str, aligned: bool, fallbacks: bool) -> list[Assembly]:
    driver.require("triton")
    module, assemblies = module_from(source), []
    for phase in Launch.from_source(source).phases:
        for function in phase if fallbacks else phase[:1]:
            facts = usual_facts(function, target, aligned)
            kernel = compile_function(module, function, facts, target)
            stages = {stage: text for stage, text in kernel.asm.items() if isinstance(text, str)}
            assemblies.append({**stages, "name": function.name, "shared": kernel.metadata.shared})
    return assemblies


class _Helper:
    """A process for compiling, since a Triton that was imported to interpret cannot compile."""

    def __init__(self) -> None:
        self._forget()
        atexit.register(self._stop)
        after_fork(self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            with suppress(OSError):
                process.communicate()

    def ask(self, request: list[Any]) -> list[Assembly]:
        with self._lock:
            try:
                answer = self._exchange(json.dumps(request))
            except BaseException:
                self._stop()  # Its late answer would be taken for the next one.
                raise
        if isinstance(answer, dict):
            raise getattr(errors, answer["error"])(answer["message"])
        return list(answer)

    def _exchange(self, line: str) -> Any:
        if self._process is None:
            path = os.pathsep.join(sys.path)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as offline; offline._serve()"],
                env={**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": path},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(line, file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise errors.CompileError(f"Triton's compiler died with status {self._process.wait()}")


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The compiler prints on some failures.
    for line in sys.stdin:
        answer: object
        try:
            answer = _assemble(*json.loads(line))
        except errors.Error as problem:
            answer = {"error": type(problem).__name__, "message": str(problem)}
        print(json.dumps(answer), file=answers, flush=True)


_helper = _Helper()
