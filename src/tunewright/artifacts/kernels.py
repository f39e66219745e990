"""A compiled kernel as it is stored, and as it is loaded again."""

from __future__ import annotations

import json
from array import array
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tunewright.artifacts.container import Payloads, payload_in
from tunewright.artifacts.fields import fields, listed, natural, one_of, require, typed
from tunewright.artifacts.values import ValueWriter, dtype_name, read_dtype
from tunewright.backends.cpu.host import describe_fault
from tunewright.backends.cpu.native.kernel import ABI, NativeKernel
from tunewright.backends.cpu.native.linker import link
from tunewright.ir.dtypes import DType
from tunewright.support.errors import ArtifactError

if TYPE_CHECKING:
    from tunewright.backends.protocol import LoadedKernel
    from tunewright.backends.records import CompiledKernel
    from tunewright.runtime.kernel import Kernel

_FORMATS = {
    "cpu": ("object", "blas"),
    "cuda": ("triton", "blas"),
    "hip": ("triton", "blas"),
    "webgpu": ("wgsl",),
}
VERSIONS = {"object": ABI, "blas": 1, "triton": 1, "wgsl": 1}
"""Of each format: all that its code and the runtime expect of each other."""
_FIELDS = (
    "id name backend format version entry arrays scalars interface geometry address_type "
    "encoding payload"
)
# Code stays mapped, since other threads may be running it. Each payload is linked only once.
_linked: dict[tuple[bytes, str], NativeKernel] = {}


class Parameter(NamedTuple):
    name: str
    dtype: DType
    rank: int | None
    """None for a scalar."""
    written: bool


class StoredKernel(NamedTuple):
    id: str
    name: str
    format: str
    entry: str
    interface: tuple[Parameter, ...]
    geometry: tuple[tuple[int, ...], int]
    address_type: Any
    payload: str | bytes | array[int]

    @property
    def stores(self) -> tuple[int, ...]:
        return tuple(n for n, parameter in enumerate(self.interface) if parameter.written)

    def load(self, device: str) -> LoadedKernel:
        if self.format == "object":
            assert isinstance(self.payload, bytes)
            key = self.payload, self.entry
            return _linked.get(key) or _linked.setdefault(
                key, NativeKernel(*key, describe_fault, link)
            )
        if device == "cpu":
            from tunewright.backends.cpu.blas import BlasKernel

            assert isinstance(self.payload, bytes)
            return BlasKernel(self.payload)
        from tunewright.backends.records import CompiledKernel, Geometry
        from tunewright.runtime.devices import backend_for

        named = self.id, self.name, self.entry, self.format
        return backend_for(device).load(
            CompiledKernel(
                *named, Geometry(*self.geometry), self.address_type, "", "", self.payload
            )
        )


def kernel_fields(
    kernel: Kernel, compiled: CompiledKernel, backend: str, values: ValueWriter
) -> dict[str, Any]:
    from tunewright.ir.nodes import Array
    from tunewright.runtime.compile_cache import encoded_payload

    if (encoded := encoded_payload(compiled.payload)) is None:
        raise ArtifactError(f"the {backend}'s kernels have an external payload, and no code")
    if not encoded[1]:
        raise ArtifactError(f"the kernel {kernel.name} has an empty payload")
    interface = [
        [each.name, dtype_name(each.dtype), len(each.shape), n in kernel.stores]
        if isinstance(each, Array)
        else [str(each.attribute), dtype_name(each.dtype), None, False]
        for n, each in enumerate(kernel.definition.parameters)
    ]
    scalars = sum(rank is None for _, _, rank, _ in interface)
    kind = "object" if compiled.language == "llvm" else compiled.language
    return {
        "id": compiled.id,
        "name": compiled.debug_name,
        "backend": backend,
        "format": kind,
        "version": VERSIONS[kind],
        "entry": compiled.entrypoint,
        "arrays": len(interface) - scalars,
        "scalars": scalars,
        "interface": interface,
        "geometry": compiled.geometry._asdict(),
        "address_type": compiled.address_type,
        "encoding": encoded[0],
        "payload": values.payload(encoded[1]),
    }


def read_kernel(stored: Any, backend: str, payloads: Payloads) -> StoredKernel:
    fields(stored, "a kernel", _FIELDS)
    require(stored["backend"] == backend, "a kernel is for another back end than its variant")
    kind = one_of(stored["format"], _FORMATS.get(backend, ()), "a kernel's format")
    if (version := natural(stored["version"], "a format's version")) != VERSIONS[kind]:
        raise ArtifactError(
            f"its {kind} code has version {version}, and this release runs version {VERSIONS[kind]}"
        )
    interface = tuple(map(_read_parameter, listed(stored["interface"], "a kernel's interface")))
    scalars = sum(parameter.rank is None for parameter in interface)
    counts = stored["arrays"], stored["scalars"]
    require(counts == (len(interface) - scalars, scalars), "a kernel's counts are wrong")
    tile, threads = fields(stored["geometry"], "a geometry", "tile threads")
    tile = tuple(natural(size, "a tile's size") for size in listed(tile, "a tile"))
    data = bytes(payload_in(payloads, stored["payload"]))
    payload = _decoded(one_of(stored["encoding"], ("text", "bytes", "words"), "an encoding"), data)
    is_binary = kind in ("object", "blas")
    require(is_binary == isinstance(payload, bytes), "a payload's encoding is wrong for its format")
    entry = typed(stored["entry"], str, "a kernel's entry")
    if kind == "blas":
        json.loads(data)
    else:
        require(entry and entry.encode() in data, f"a kernel's code has no entry {entry!r}")
    return StoredKernel(
        typed(stored["id"], str, "a kernel's id"),
        typed(stored["name"], str, "a kernel's name"),
        kind,
        entry,
        interface,
        (tile, natural(threads, "a geometry's threads")),
        one_of(stored["address_type"], ("int32", "int64"), "an address type"),
        payload,
    )


def _read_parameter(stored: Any) -> Parameter:
    name, dtype, rank, written = listed(stored, "a kernel's parameter", 4)
    rank = None if rank is None else natural(rank, "a rank")
    require(not (typed(written, bool, "written") and rank is None), "a scalar is written")
    return Parameter(typed(name, str, "a name"), read_dtype(dtype), rank, written)


def _decoded(encoding: str, data: bytes) -> str | bytes | array[int]:
    if encoding == "text":
        return data.decode("utf-8", "surrogatepass")
    return array("I", np.frombuffer(data, "<u4").tolist()) if encoding == "words" else data
