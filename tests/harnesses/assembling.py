"""Triton's interpreter takes code that its compiler may not. With `ASSEMBLE_FOR=cuda:sm_90`, each
kernel that is interpreted is also compiled for that GPU, with the tiles that it would get there."""

import os
from dataclasses import replace

from tunewright.backends.triton.backend import TritonBackend
from tunewright.backends.triton.host import offline
from tunewright.backends.triton.targets import named_target


def assemble_too(set_attribute=setattr):
    if not (target := os.environ.get("ASSEMBLE_FOR")):
        return
    compile_, instructions = TritonBackend.compile, named_target(*target.split(":"))

    def compile_twice(backend, request):
        if backend.interpreted:
            real = replace(backend, instructions=instructions, interpreted=False, blas=False)
            options = real.candidates(request.definition)[0].options
            compiled = compile_(real, request._replace(options=options))
            for function in offline.assemble(compiled, instructions.name):
                assert function["shared"] <= instructions.shared_memory
        return compile_(backend, request)

    set_attribute(TritonBackend, "compile", compile_twice)
