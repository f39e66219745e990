"""From LLVM text to an object file, and from an object file to addresses in this process."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding
from llvmlite.binding.newpassmanagers import NewPassManager

from tunewright.backends.cpu.llvm.locking import lock
from tunewright.backends.cpu.targets import Target
from tunewright.support.forks import around_fork

# The loader reserves an object's pages before it knows that calls to other libraries need a table
# of addresses. A word of data makes it reserve a writable page, which has room for that table.
_WRITABLE_PAGE = "\n@writable_page = internal global i64 0\n"


class _Passes(binding.ModulePassManager):  # type: ignore[misc]
    """llvmlite's own inherits an empty `_dispose` first, and so is never freed."""

    _dispose = NewPassManager._dispose


def version() -> str:
    return ".".join(map(str, binding.llvm_version_info))


@cache
def _llvm_target(triple: str) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple)


@cache
def _machine(target: Target, quick: bool) -> Any:
    features = [name if name.startswith("-") else f"+{name}" for name in target.features]
    return _llvm_target(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(features),
        opt=0 if quick else 2,
        reloc="pic",
        codemodel="small",
        jit=True,
    )


@contextmanager
def _optimised(text: str, target: Target, quick: bool) -> Iterator[Any]:
    machine = _machine(target, quick)
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        # The vector code is explicit, so promoting stack slots and tidying up is all it needs.
        options = binding.create_pipeline_tuning_options(speed_level=1)
        with (
            binding.create_pass_builder(machine, options) as builder,
            _Passes() as passes,
        ):
            passes.add_sroa_pass()
            if not quick:
                passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        yield module


def compile_object(text: str, target: Target, *, quick: bool = False) -> bytes:
    """`quick` compiles several times sooner, for code whose own speed matters little."""
    with lock, _optimised(text + _WRITABLE_PAGE, target, quick) as module:
        return bytes(_machine(target, quick).emit_object(module))


def assembly(text: str, target: Target) -> str:
    with lock, _optimised(text, target, False) as module:
        return str(_machine(target, False).emit_assembly(module))


class LoadedObject:
    """Machine code in this process. It stays mapped for as long as this object lives."""

    def __init__(self, payload: bytes) -> None:
        with lock:
            context = binding.create_context()
            empty = binding.parse_assembly("", context)
            # The engine takes a machine for its own, but generates no code with it.
            machine = _llvm_target(binding.get_process_triple()).create_target_machine(
                opt=0, reloc="pic", codemodel="small", jit=True
            )
            # LLVM's own memory manager may map code and constants too far apart for their offsets.
            self._engine = binding.create_mcjit_compiler(empty, machine, use_lmm=True)
            # Left to the cycle collector, the context could die before the engine that uses it.
            # At exit the code stays, as other threads may still be running it.
            weakref.finalize(self, _unload, self._engine, context).atexit = False
            self._engine.add_object_file(binding.ObjectFileRef.from_data(payload))
            self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        """0 if there is no such symbol."""
        with lock:
            return int(self._engine.get_function_address(symbol))


def _unload(engine: Any, context: Any) -> None:
    engine.close()
    context.close()


def _pause_llvm() -> None:
    """A child must not inherit LLVM halfway through a call, or llvmlite's own lock held."""
    lock.acquire()
    binding.ffi.lib._lock.__enter__()


def _resume_llvm() -> None:
    binding.ffi.lib._lock.__exit__()
    lock.release()


around_fork(_pause_llvm, _resume_llvm)
