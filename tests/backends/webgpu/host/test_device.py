"""What goes wrong with the device, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys
import numpy as np
import tunewright as tw

def double(x):
    return x * 2

x = np.arange(4, dtype=np.float32)

def report():
    try:
        print(tw.jit(double, device="webgpu")(x))
    except tw.DeviceError as error:
        print(error)
    print(tw.jit(double)(x), flush=True)
"""
RIGHT = "[0. 2. 4. 6.]"


@pytest.fixture
def run(tmp_path):
    def run(code, **variables):
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        environment = {**os.environ, **variables}
        environment.pop("XDG_RUNTIME_DIR", None)
        command = [sys.executable, "-W", "ignore::DeprecationWarning", script]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines(), done.stderr

    return run


def test_a_missing_extra_gives_the_install_line(run):
    (message, on_cpu), _ = run("sys.modules['wgpu'] = None; report()")
    assert 'pip install "tunewright[webgpu]"' in message
    assert on_cpu == RIGHT


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is more than Vulkan")
def test_a_machine_without_a_driver_is_told_what_to_install(run, tmp_path):
    none = str(tmp_path / "none.json")
    (message, on_cpu), noise = run("report()", VK_DRIVER_FILES=none, VK_ICD_FILENAMES=none)
    assert "no WebGPU adapter" in message and "mesa-vulkan-drivers" in message
    assert (on_cpu, noise) == (RIGHT, "")


def test_a_lost_device_leaves_the_cpu_working(run):
    lines, _ = run("""
        from tunewright.backends.webgpu import host
        report()
        host.memory().gpu.wgpu.destroy()
        report()
    """)
    assert "device was lost" in lines.pop(2)
    assert lines == [RIGHT] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_is_refused_and_the_parent_goes_on_quietly(run):
    lines, noise = run("""
        resident = tw.to_device(x, "webgpu")
        report()
        if not (child := os.fork()):
            del resident
            report()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        report()
    """)
    assert "'spawn'" in lines.pop(2)
    assert (lines, noise) == ([RIGHT] * 5, "")
