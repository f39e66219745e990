import subprocess
import sys

import pytest

import tunewright as tw
from tunewright.runtime.devices import backend_for


def test_devices_follow_the_settings(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with tw.settings(threads=1):
        cpu, *others = tw.devices()
    assert (cpu.name, cpu.threads) == ("cpu", 1) and cpu.description
    assert "interpreter" in [device.name for device in others]


def test_without_the_extras_no_gpu_is_listed_and_nothing_is_said():
    script = """
import sys
sys.modules.update(torch=None, triton=None, wgpu=None)
import tunewright as tw
print(*(device.name for device in tw.devices()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("cpu interpreter\n", "")


def test_only_gpus_that_come_in_numbers_take_one():
    tw.jit(abs, device="cuda:1")
    for wrong in ("cpu:1", "webgpu:0", "cuda:", "cuda:-1", "cuda:sm_90"):
        with pytest.raises(tw.DeviceError, match="there is no device"):
            tw.jit(abs, device=wrong)


def test_targets_by_name():
    assert backend_for("cpu:aarch64").target == "neon"
    assert backend_for(None) == backend_for("cpu")
    for wrong in ("abacus", "interpreter:avx2"):
        with pytest.raises(tw.DeviceError, match=wrong.split(":")[-1]):
            backend_for(wrong)
