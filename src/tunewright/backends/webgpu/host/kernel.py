"""The stored form of a compiled kernel, and the kernel that is loaded from it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tunewright.backends.gpu.script import Script
from tunewright.backends.records import CompiledKernel
from tunewright.backends.webgpu.host.phase import LoadedPhase
from tunewright.backends.webgpu.host.storage import WebGpuMemory
from tunewright.backends.webgpu.interface.layout import Layout
from tunewright.support.errors import CompileError

FORMAT = 1


def pack(script: Script, phases: Sequence[tuple[str, str, Mapping[str, Any]]]) -> str:
    """The payload, given each phase's WGSL, entry point and layout."""
    return json.dumps({"format": FORMAT, "script": script.to_json(), "phases": phases})


class WebGpuKernel:
    native_entry = None

    def __init__(self, compiled: CompiledKernel, memory: WebGpuMemory) -> None:
        name, payload = compiled.debug_name, compiled.payload
        stored = json.loads(payload) if isinstance(payload, str) else {}
        if stored.get("format") != FORMAT:
            raise CompileError(f"{name} was compiled for another version of the WebGPU back end")
        self._memory = memory
        self._script = Script.from_json(stored["script"])
        with memory.gpu:
            self._phases = [
                LoadedPhase(memory, name, source, entry, Layout.from_json(layout))
                for source, entry, layout in stored["phases"]
            ]

    def launch(self, arguments: Sequence[Any], threads: int) -> None:
        self._memory.run([(self, arguments)])

    def enqueue(self, arguments: Sequence[Any]) -> None:
        """The device must be held."""
        for dispatch in self._script.dispatches(arguments, self._memory):
            self._phases[dispatch.phase].enqueue(dispatch)
