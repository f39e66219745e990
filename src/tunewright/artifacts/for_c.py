"""A CPU kernel as an object file, with a C header whose function checks and launches it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from tunewright.artifacts.container import write_file
from tunewright.artifacts.export import Draft, portable
from tunewright.artifacts.interface import ArrayLeaf, Leaf, NumberLeaf, ValueLeaf
from tunewright.artifacts.launches import Whole
from tunewright.artifacts.targets import target_of
from tunewright.backends.cpu.backend import CpuBackend
from tunewright.backends.cpu.host import PRINT_SYMBOL
from tunewright.backends.cpu.llvm.toolchain import compile_object
from tunewright.ir.dtypes import DType, is_half
from tunewright.runtime.compile_cache import compile_kernel
from tunewright.support.errors import ArtifactError

_IDENTIFIER = r"[A-Za-z][A-Za-z0-9_]*"
_MARK = "/* Written by Tunewright"
_NOT_IN_EVERY_COMPILER = ("f16c", "lzcnt", "movbe")
"""Older compilers cannot ask for these. Every processor with AVX2 and BMI2 has them."""


def export_for_c(path: str, drafts: Sequence[Draft]) -> None:
    stem = os.path.basename(path).removesuffix(".o")
    if not re.fullmatch(_IDENTIFIER, stem):
        raise ArtifactError(f"the C function is named after the file, and {stem!r} is no C name")
    draft, backend = drafts[0], portable(drafts[0].backend)
    if len(drafts) > 1 or not isinstance(backend, CpuBackend):
        raise ArtifactError("an object file is for one CPU target")
    if not draft.is_kernel:
        raise ArtifactError("only a kernel can be an object file, and not a jit function")
    if draft.captured:
        raise ArtifactError("an object file holds no global arrays; pass them as arguments")
    (call,) = draft.calls
    compiled = compile_kernel(call.kernel, backend, call.candidate.options)
    if compiled.language != "llvm":
        raise ArtifactError("it runs in NumPy's BLAS; export it under tw.settings(blas=False)")
    if f"@{PRINT_SYMBOL}" in compiled.source:
        raise ArtifactError("a kernel that prints needs Python")
    # Under a name of its own, one kernel can be linked into a program twice.
    source = compiled.source.replace(compiled.entrypoint, f"tunewright_entry_{stem}")
    code, header = compile_object(source, backend.instructions), _header(stem, draft, backend)
    header_path = path.removesuffix(".o") + ".h"
    _require_replaceable(header_path)
    write_file(path, [code])
    write_file(header_path, [header.encode()])


def _require_replaceable(header_path: str) -> None:
    """The caller named only the object, and may not expect a header to be replaced."""
    if os.path.isfile(header_path):
        with open(header_path, "rb") as file:
            if file.read(len(_MARK)) == _MARK.encode():
                return
    if os.path.lexists(header_path):
        raise ArtifactError(f"{header_path} is there already, and Tunewright did not write it")


def _header(stem: str, draft: Draft, backend: CpuBackend) -> str:
    leaves = {
        n: leaf for n, leaf in enumerate(draft.interface.leaves) if type(leaf) is not ValueLeaf
    }
    names = {n: _name(n, leaf) for n, leaf in leaves.items()}
    arrays = {n: leaf for n, leaf in leaves.items() if type(leaf) is ArrayLeaf}
    (call,) = draft.calls
    features = target_of(backend).needs["features"]
    tests = (f'__builtin_cpu_supports("{n}")' for n in features if n not in _NOT_IN_EVERY_COMPILER)
    parameters = [_parameter(names[n], leaf, n in draft.written) for n, leaf in leaves.items()]
    words = 3 + sum(
        1 + 2 * len(arrays[a.slot].shape) if type(a) is Whole else 1 for a in call.arguments
    )
    body = [
        f"int64_t words[{words}], *word = words + 3;",
        *(line for n, leaf in arrays.items() for line in _describe(names[n], leaf)),
        *(f"if (!{test}) return TUNEWRIGHT_WRONG_PROCESSOR;" for test in tests),
        *(f"if ({test}) return TUNEWRIGHT_WRONG_ARGUMENT;" for test in _faults(draft, names)),
        *(_word(each, names) for each in call.arguments),
        f"return tunewright_launch(tunewright_entry_{stem}, words, threads, fault);",
    ]
    return "\n".join(
        [
            f"{_MARK} for cpu:{backend.target}. Link {stem}.o. */",
            f"#ifndef TUNEWRIGHT_KERNEL_{stem}\n#define TUNEWRIGHT_KERNEL_{stem}\n",
            files(__package__).joinpath("support.h").read_text("utf-8"),
            f"TUNEWRIGHT_EXTERN int64_t tunewright_entry_{stem}(int64_t *words);\n",
            "/*",
            *(f" * {names[n]}: {leaf}" for n, leaf in leaves.items()),
            " */",
            f"static inline int tw_{stem}(",
            *(f"    {parameter}," for parameter in parameters),
            "    int threads, tunewright_fault *fault)\n{",
            *(f"    {line}" for line in body),
            "}\n\n#endif\n",
        ]
    )


def _name(slot: int, leaf: Leaf) -> str:
    """With a suffix after it, it is no keyword and no macro."""
    return leaf.name if re.fullmatch(_IDENTIFIER, leaf.name) else f"_{slot}"


def _c_type(dtype: DType) -> str:
    if dtype.kind == "f" and not is_half(dtype):
        return "float" if dtype.itemsize == 4 else "double"
    return f"{'' if dtype.kind == 'i' else 'u'}int{8 * dtype.itemsize}_t"


def _parameter(name: str, leaf: Any, is_written: bool) -> str:
    if type(leaf) is NumberLeaf:
        return f"{_c_type(np.dtype(leaf.type))} {name}_value"
    data = f"{'' if is_written else 'const '}{_c_type(leaf.dtype)} *{name}_data"
    return f"{data}, const int64_t *{name}_shape, const int64_t *{name}_strides"


def _describe(name: str, leaf: ArrayLeaf) -> Iterator[str]:
    rules = zip(leaf.shape, leaf.longest, leaf.strides, strict=True)
    rows = (
        "{" + ", ".join("TUNEWRIGHT_ANY" if n is None else str(n) for n in r) + "}" for r in rules
    )
    yield f"static const tunewright_rule {name}_rules[] = {{{', '.join(rows) or '{0, 0, 0}'}}};"
    fields = f"{name}_data, {name}_shape, {name}_strides, {len(leaf.shape)}, {leaf.dtype.itemsize}"
    yield f"const tunewright_array {name}_array = {{{fields}}};"


def _faults(draft: Draft, names: dict[int, str]) -> Iterator[str]:
    leaves, same = draft.interface.leaves, draft.same
    arrays = {n: f"&{names[n]}_array" for n in names if type(leaves[n]) is ArrayLeaf}
    for slot, leaf in enumerate(leaves):
        if type(leaf) is ArrayLeaf:
            reach = leaf.reach or "INT64_MAX"
            yield f"!tunewright_fits({arrays[slot]}, {names[slot]}_rules, {reach})"
        elif type(leaf) is NumberLeaf and leaf.most is not None:
            yield f"{names[slot]}_value > {leaf.most}"
    for slot, first in same.items():
        yield f"!tunewright_same({arrays[slot]}, {arrays[first]})"
    for slot in draft.written:
        yield f"tunewright_overlaps_itself({arrays[slot]})"
        for other in arrays:
            if same.get(other, other) != same.get(slot, slot):
                yield f"tunewright_overlap({arrays[slot]}, {arrays[other]})"


def _word(argument: Any, names: dict[int, str]) -> str:
    name = names[argument.slot]
    if isinstance(argument, Whole):
        return f"word = tunewright_put_array(word, &{name}_array);"
    if argument.dtype.kind == "b":
        return f"*word++ = {name}_value != 0;"
    return f"word = tunewright_put_scalar(word, &{name}_value, sizeof {name}_value);"
