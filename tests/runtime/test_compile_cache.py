import logging
from array import array

import numpy as np
import pytest

import tunewright as tw
from tunewright.backends.records import Geometry, Options
from tunewright.ir.builder import Builder
from tunewright.runtime import compile_cache
from tunewright.runtime import kernel as kernel_module
from tunewright.runtime.compile_cache import compile_kernel, load_kernel
from tunewright.runtime.devices import backend_for
from tunewright.runtime.kernel import Kernel

OPTIONS = Options(Geometry((64,), 1))


def kernel(name="shift", op="add", by=0.0, dtype="f4", stride=1, hint=256, **fields):
    build, dtype = Builder(name), np.dtype(dtype)
    x = build.array(f"{name}_in", dtype, [stride], 1024)
    out = build.array(f"{name}_out", dtype, [1], 1024, x.shape)
    span = build.span("i", build.constant(0), x.shape[0], hint)
    with build.loop([span], kind="parallel"):
        at = [build.coordinates(span)]
        build.store(out, at, build.pointwise(op, build.load(x, at), build.constant(by, dtype)))
    return Kernel(build.finish(), **{"address_type": "int32", **fields})


def code_id(of=None, target="cpu:avx2", options=OPTIONS):
    return (of or kernel()).request(backend_for(target), options).id


def test_ids_change_with_all_that_changes_the_code(monkeypatch):
    changes = [{}, {"op": "multiply"}, {"by": -0.0}, {"by": 1e-45}, {"dtype": "f8"}, {"hint": 16}]
    changes += [{"stride": 2}, {"stride": None}, {"address_type": "int64"}, {"mode": "checked"}]
    ids = [code_id(kernel(**change)) for change in changes]
    ids += [code_id(target=target) for target in ("cpu:sse", "cpu:neon", "interpreter")]
    ids.append(code_id(options=Options(Geometry((32,), 1))))
    ids.append(code_id(options=OPTIONS._replace(knobs=(("unroll", 2),))))
    monkeypatch.setattr(kernel_module, "compiler_id", lambda _: "another release")
    ids.append(code_id())
    assert len(set(ids)) == len(ids)


def test_ids_ignore_names_threads_and_numpys_print_options():
    assert code_id(kernel("other"), options=Options(Geometry((64,), 8))) == code_id()
    close = [1.0000000000001, 1.0000000000002]
    ids = [kernel(by=by, dtype="f8").id for by in close]
    with np.printoptions(legacy="1.13", precision=2):
        assert [kernel(by=by, dtype="f8").id for by in close] == ids


@pytest.mark.parametrize("payload", ["// é\n\nfn", b"\n\xff", array("I", [10, 2**32 - 1]), ""])
def test_each_kind_of_payload_is_stored(empty_cache, card, monkeypatch, payload):
    backend, hits = backend_for("card"), tw.stats().cache_hits
    monkeypatch.setattr(type(backend), "compile", lambda _, r: r.result("", "", "", "", payload))
    first, second = (compile_kernel(kernel(), backend, OPTIONS) for _ in range(2))
    assert first == second and type(second.payload) is type(payload)
    assert tw.stats().cache_hits == hits + 1


def test_a_stored_kernel_equals_the_compiled_one(empty_cache):
    before = tw.stats()
    first, second = (compile_kernel(kernel(), backend_for("cpu"), OPTIONS) for _ in range(2))
    assert first == second and first.entrypoint in first.source and "size 64" in first.ir
    assert (first.debug_name, first.language, first.address_type) == ("shift", "llvm", "int32")
    assert tw.stats()[:2] == (before.compiles + 1, before.cache_hits + 1)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]]
)
def test_a_damaged_entry_is_rebuilt(empty_cache, damage):
    compile_kernel(kernel(by=2), backend_for("cpu"), OPTIONS)
    for path in empty_cache.rglob("*"):
        if path.is_file() and path.stat().st_size > 100:
            path.write_bytes(damage(path.read_bytes()))
    compile_cache._loaded.clear()
    before, out = tw.stats(), np.zeros(5, "f4")
    load_kernel(kernel(by=2), backend_for("cpu"), OPTIONS).launch([np.ones(5, "f4"), out], 1)
    assert (out == 3).all() and tw.stats().compiles == before.compiles + 1


@pytest.mark.parametrize("level", ["off", "basic", "full"])
def test_log_levels(empty_cache, caplog, level):
    with tw.settings(log=level), caplog.at_level(logging.INFO, "tunewright"):
        for _ in range(2):
            compiled = compile_kernel(kernel("long" * 50), backend_for("cpu"), OPTIONS)
    assert len(caplog.messages) == (level != "off")
    if level == "basic":
        (line,) = caplog.messages[0].splitlines()
        assert "long" in line and compiled.id[:12] in line and len(line) < 120
    if level == "full":
        (text,) = caplog.messages
        assert text.startswith("[START_KERNEL") and text.endswith("[END_KERNEL_COMPILATION]")
        assert compiled.debug_name in text and compiled.id in text
        assert f"```llvm\n{compiled.source.rstrip()}\n```" in text
