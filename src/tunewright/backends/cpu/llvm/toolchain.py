"""From LLVM text to an object file, and from an object file to addresses in this process."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

from llvmlite import binding

from tunewright.backends.cpu.targets import Target, host_target

# LLVM's contexts and target machines are not safe under threads.
lock = threading.RLock()


def version() -> str:
    return ".".join(map(str, binding.llvm_version_info))


def _new_machine(target: Target) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    features = [name if name.startswith("-") else f"+{name}" for name in target.features]
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(features),
        opt=2,
        reloc="pic",
        codemodel="small",
        jit=True,
    )


_machine = cache(_new_machine)


def _optimised(text: str, target: Target) -> Any:
    machine = _machine(target)
    module = binding.parse_assembly(text, binding.create_context())
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    # The vector code is explicit, so promoting stack slots and tidying up is all that is needed.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    passes.run(module, binding.create_pass_builder(machine, options))
    return module


def compile_object(text: str, target: Target) -> bytes:
    with lock:
        return bytes(_machine(target).emit_object(_optimised(text, target)))


def assembly(text: str, target: Target) -> str:
    with lock:
        return str(_machine(target).emit_assembly(_optimised(text, target)))


class LoadedObject:
    """Machine code in this process. It stays mapped for as long as this object lives."""

    def __init__(self, payload: bytes) -> None:
        with lock:
            empty = binding.parse_assembly("", binding.create_context())
            self._engine = binding.create_mcjit_compiler(empty, _new_machine(host_target()))
            self._engine.add_object_file(binding.ObjectFileRef.from_data(payload))
            self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        with lock:
            return int(self._engine.get_function_address(symbol))
