import subprocess
import sys
from unittest.mock import Mock

import pytest
from llvmlite.binding import ffi

from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import host_target

FRAGMENTED = '''
import ctypes, mmap
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import host_target

payload = toolchain.compile_object("""
@table = internal constant [2 x i32] [i32 3, i32 7]
define i32 @look_up(i64 %at) {
  %place = getelementptr i32, ptr @table, i64 %at
  %found = load i32, ptr %place
  ret i32 %found
}""", host_target(None))
first = toolchain.LoadedObject(payload)

# One free page is left, with gigabytes between it and the next.
pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(20_000)]
gulf = mmap.mmap(-1, 8 << 30, prot=0)
pages[-100].close()
second = toolchain.LoadedObject(payload)
print(ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64)(second.address("look_up"))(1))
'''


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts mappings")
def test_code_stays_within_reach_of_its_constants_beside_a_huge_array():
    done = subprocess.run([sys.executable, "-c", FRAGMENTED], capture_output=True, text=True)
    assert done.stdout == "7\n", done.stderr


CALLING_OUT = '''
import ctypes
from tunewright.backends.cpu.llvm import toolchain
from tunewright.backends.cpu.targets import host_target

loaded = toolchain.LoadedObject(toolchain.compile_object("""
declare i32 @toupper(i32)
define i32 @shout(i32 %letter) {
  %loud = call i32 @toupper(i32 %letter)
  ret i32 %loud
}""", host_target(None)))
print(chr(ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(loaded.address("shout"))(ord("a"))))
'''


def test_code_with_no_data_of_its_own_can_call_another_library():
    done = subprocess.run([sys.executable, "-c", CALLING_OUT], capture_output=True, text=True)
    assert done.stdout == "A\n", done.stderr


def test_a_compilation_frees_its_passes(monkeypatch):
    name = "LLVMPY_DisposeNewModulePassManger"
    dispose = Mock(wraps=getattr(ffi.lib, name))
    monkeypatch.setitem(ffi.lib._fntab, name, dispose)
    toolchain.compile_object("", host_target(None))
    assert dispose.call_count == 1
