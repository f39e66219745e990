import subprocess
import sys

import pytest
import torch

import tunewright as tw
from tunewright.backends.triton import host
from tunewright.backends.triton.host import driver

WITHOUT_A_DRIVER = """
import os, sys
import numpy as np
import tunewright as tw
from tunewright.backends.triton.host import driver

os.environ.pop("TRITON_INTERPRET", None)
driver._has_driver = lambda platform: False
assert "cuda" not in [device.name for device in tw.devices()]
try:
    tw.jit(lambda x: x + 1, device="cuda")(np.ones(3))
except tw.DeviceError as error:
    print(error)
assert tw.jit(lambda x: x + 1)(np.ones(3)).tolist() == [2, 2, 2]
assert not {"torch", "triton"} & set(sys.modules)
"""


def test_without_a_driver_no_extra_is_imported_and_the_cpu_works():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_A_DRIVER], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "needs NVIDIA's driver" in result.stdout


@pytest.mark.parametrize("name", ["torch", "triton"])
def test_a_missing_extra_gives_the_install_line(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    for use in (lambda: host.device_count("cuda"), lambda: driver.require(name)):
        with pytest.raises(tw.DeviceError, match=rf'{name}.*pip install "tunewright\[cuda\]"'):
            use()


def test_a_build_of_pytorch_for_the_cpu_is_named(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(driver, "_has_driver", lambda platform: True)
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(tw.DeviceError, match="needs a CUDA build of PyTorch"):
        host.device_count("cuda")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB", "cuda is out of memory while copying"),
        ("CUDA error: unspecified launch failure\nadvice", "cuda is lost to this process"),
        ("Cannot re-initialize CUDA in forked subprocess.", "'spawn'"),
        ("something new", "cuda failed while copying: something new"),
    ],
)
def test_failures_are_explained(theirs, ours):
    assert ours in str(driver.failure("cuda", "copying", RuntimeError(theirs)))
