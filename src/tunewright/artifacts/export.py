"""Compiles what a front end has planned, and writes it to a file."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

from tunewright.artifacts import container
from tunewright.artifacts.formulas import formula_fields
from tunewright.artifacts.interface import Interface, interface_fields
from tunewright.artifacts.kernels import kernel_fields
from tunewright.artifacts.launches import StoredLaunch, launch_fields
from tunewright.artifacts.loaded import read_variants, reading
from tunewright.artifacts.targets import target_of
from tunewright.artifacts.tasks import Joins, joins_fields
from tunewright.artifacts.values import ValueWriter, layout_fields
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.native.buffers import BUFFER_EXPORTS
from tunewright.backends.cpu.native.loader import Routine, packed_routines
from tunewright.backends.cpu.native.pool import pool_exports
from tunewright.backends.cpu.native.routines.call import dispatch
from tunewright.backends.cpu.native.routines.scheduler import run_graph
from tunewright.backends.cpu.native.routines.signals import on_interrupt
from tunewright.backends.cpu.targets import TARGETS
from tunewright.backends.protocol import Backend
from tunewright.runtime.compile_cache import compile_kernel
from tunewright.runtime.devices import backend_for, backend_to_compile_for
from tunewright.runtime.formula import Formula
from tunewright.runtime.program import Allocation, KernelCall
from tunewright.support.errors import ArtifactError, DeviceError
from tunewright.support.system import LIBRARY_SUFFIXES

Path = str | os.PathLike[str]
Targets = str | Sequence[str] | None


class Draft(NamedTuple):
    """A program before its code is made. Its slots are counted as a program's are."""

    interface: Interface
    backend: Backend
    captured: Sequence[Any]
    calls: Sequence[KernelCall]
    derive: Formula | None = None
    allocations: Sequence[Allocation] = ()
    results: Sequence[int] = ()
    finish: Formula | None = None
    written: Sequence[int] = ()
    same: Mapping[int, int] = {}
    is_kernel: bool = False
    joins: Joins | None = None


def export(
    name: str, path: Path, draft_for: Callable[[str | None], Draft], target: Targets, append: bool
) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"export takes a path first, not {type(path).__name__}")
    file, targets = os.fsdecode(path), _listed(target)
    if append and file.endswith(".o"):
        raise ArtifactError("an object file holds one signature, so nothing can be appended")
    if file.endswith(LIBRARY_SUFFIXES):
        raise ArtifactError("export writes no library: name a .twa file, or for C a .o file")
    earlier = _earlier(file, name) if append and os.path.exists(file) else None
    try:
        drafts = [draft_for(_as_tuned(each)) for each in targets]
        if file.endswith(".o"):
            from tunewright.artifacts.for_c import export_for_c

            return export_for_c(file, drafts)
        variants = list(earlier.manifest["variants"]) if earlier else []
        payloads = dict(earlier.payloads) if earlier else {}
        for draft in drafts:
            variant = json.loads(json.dumps(_variant_fields(draft, values := ValueWriter())))
            variants = [*(v for v in variants if _purpose(v) != _purpose(variant)), variant]
            payloads |= values.payloads
        manifest = {"name": name, "producer": version("tunewright"), "variants": variants}
        used = {key: payloads[key] for variant in variants for key in _payload_names(variant)}
        contents = container.Contents(manifest, used)
        read_variants(contents)  # Nothing is written that could not be read.
        pieces = container.packed(contents)
    except ArtifactError as problem:
        raise ArtifactError(f"{name} cannot be exported: {problem}") from None
    container.write_file(file, pieces)


def _listed(target: Any) -> list[str | None]:
    if target is None or isinstance(target, str):
        return [target]
    if isinstance(target, list | tuple) and target and all(isinstance(t, str) for t in target):
        return list(target)
    raise TypeError("export's target is a name or a list of names, such as 'cpu:avx2'")


def _earlier(file: str, name: str) -> container.Contents:
    with reading(file):
        contents = container.unpacked(container.read_file(file))
        held, _ = read_variants(contents)
    if held != name:
        raise ArtifactError(f"{file} holds {held}, so {name} cannot be appended to it")
    return contents


def _as_tuned(target: str | None) -> str | None:
    """A target that is here goes by its device's name, under which its records are kept."""
    if target is not None:
        named, device = backend_to_compile_for(target), target.partition(":")[0]
        with suppress(DeviceError):
            if backend_for(device).target == named.target:
                return device
    return target


def portable(backend: Backend) -> Backend:
    """On the CPU, one for every processor of the class, and not for this model alone."""
    if isinstance(backend, CpuBackend):
        return replace(backend, instructions=TARGETS[backend.target])
    return backend


def _variant_fields(draft: Draft, values: ValueWriter) -> dict[str, Any]:
    backend = portable(draft.backend)
    target = target_of(backend)
    if target.backend == "interpreter":
        raise ArtifactError("the interpreter makes no code, so its payloads would be external")
    interface = interface_fields(draft.interface, values)
    kernels: list[dict[str, Any]] = []
    numbers: dict[Any, int] = {}
    launches: dict[str, int] = {}
    order = []
    for call in draft.calls:
        if call.backend.name != backend.name:
            raise ArtifactError(
                f"it is for {backend.name}, and calls {call.kernel.name} on {call.backend.name}"
            )
        options, threads = call.candidate.options, call.candidate.geometry.threads
        if (key := (call.kernel.id, options)) not in numbers:
            numbers[key] = len(kernels)
            compiled = compile_kernel(call.kernel, backend, options)
            kernels.append(kernel_fields(call.kernel, compiled, target.backend, values))
        takes_all = target.backend == "cpu" and threads == backend.threads > 1
        estimate = min(int(call.candidate.score), 2**62)
        launch = StoredLaunch(
            numbers[key], call.arguments, None if takes_all else threads, estimate
        )
        order.append(launches.setdefault(json.dumps(launch_fields(launch, values)), len(launches)))
    return {
        "target": target._asdict(),
        "interface": interface,
        "captured": [*map(values.array, draft.captured)],
        "derive": formula_fields(draft.derive, values),
        "allocations": [*map(layout_fields, draft.allocations)],
        "kernels": kernels,
        "launches": [*map(json.loads, launches)],
        "order": order,
        "tasks": joins_fields(draft.joins),
        "results": list(draft.results),
        "finish": formula_fields(draft.finish, values),
        "written": list(draft.written),
        "same": list(draft.same.items()),
        "arrays": values.arrays,
        "routines": [*map(values.payload, _routines(backend, bool(draft.joins)))],
    }


def _routines(backend: Backend, has_tasks: bool) -> list[bytes]:
    """The pools, Ctrl-C, the warm call and the scheduler, for the architecture's least target."""
    if not isinstance(backend, CpuBackend):
        return []
    *_, least = (t for t in TARGETS.values() if t.architecture == backend.instructions.architecture)
    units: list[tuple[Sequence[Routine], bool]] = [(pool_exports(), True), (BUFFER_EXPORTS, True)]
    units += [([on_interrupt], True), ([dispatch], False), *[([run_graph], False)] * has_tasks]
    return [packed_routines(exports, quick, least) for exports, quick in units]


def _purpose(variant: Mapping[str, Any]) -> object:
    """A variant replaces one that serves the same calls on the same target."""
    steps = variant["derive"]["steps"] if variant["derive"] else ()
    decisions = [(name, expected[0]) for name, _, expected in steps if expected and expected[1]]
    return variant["target"], variant["interface"], variant["same"], decisions


def _payload_names(variant: Mapping[str, Any]) -> Iterable[str]:
    owners = (*variant["kernels"], *variant["arrays"])
    return *filter(None, (each["payload"] for each in owners)), *variant["routines"]
