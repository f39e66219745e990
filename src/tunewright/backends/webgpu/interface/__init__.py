"""The WGSL through which a shader reaches memory, its arguments and the host."""

from tunewright.backends.webgpu.interface.shader import Interface

__all__ = ["Interface"]
