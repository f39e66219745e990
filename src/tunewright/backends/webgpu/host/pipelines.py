"""Turns a phase's shader into a pipeline for each arrangement of its bindings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tunewright.backends.webgpu.host.buffers import Stretch, round_up
from tunewright.backends.webgpu.host.device import is_exhaustion, is_loss
from tunewright.backends.webgpu.host.storage import WebGpuMemory
from tunewright.backends.webgpu.interface.bindings import LAUNCH_BINDING, Arrangement, rearrange
from tunewright.backends.webgpu.interface.layout import Layout
from tunewright.support.errors import CompileError

_COMPUTE_STAGE = 0x4


class Pipeline:
    def __init__(
        self,
        memory: WebGpuMemory,
        kernel: str,
        source: str,
        entry: str,
        layout: Layout,
        arrangement: Arrangement,
    ) -> None:
        import wgpu

        self._memory, self._watch_loops = memory, arrangement.watch_loops
        self._uniform_size = round_up(4 * len(layout.words), 16)
        device = memory.gpu.wgpu
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        writable = [each.writable for each in arrangement.bindings] + [True] * self._watch_loops
        kinds += [{"type": "storage" if each else "read-only-storage"} for each in writable]
        self._group_layout = device.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": _COMPUTE_STAGE, "buffer": kind}
                for number, kind in enumerate(kinds, LAUNCH_BINDING)
            ]
        )
        try:
            code = rearrange(source, layout.slots, arrangement)
            self.handle = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[self._group_layout]),
                compute={"module": device.create_shader_module(code=code), "entry_point": entry},
            )
        except wgpu.GPUError as error:
            if is_loss(error) or is_exhaustion(error):
                raise
            raise CompileError(f"the WebGPU driver rejects {kernel}: {error}") from error

    def bind(self, stretches: Sequence[Stretch]) -> Any:
        queue = self._memory.queue
        bound = [Stretch(queue.uniforms, 0, self._uniform_size), *stretches]
        if self._watch_loops:
            bound.append(Stretch(queue.overrun, 0, queue.overrun.size))
        entries = [
            {"binding": number, "resource": stretch._asdict()}
            for number, stretch in enumerate(bound, LAUNCH_BINDING)
        ]
        return self._memory.gpu.wgpu.create_bind_group(layout=self._group_layout, entries=entries)
