import pytest

import tunewright as tw
from tunewright.runtime.devices import backend_for


def test_devices_follow_the_settings():
    with tw.settings(threads=1):
        cpu, *others = tw.devices()
    assert (cpu.name, cpu.threads) == ("cpu", 1) and cpu.description
    assert "interpreter" in [device.name for device in others]


def test_targets_by_name():
    assert backend_for("cpu:aarch64").target == "neon"
    assert backend_for(None) == backend_for("cpu")
    for wrong in ("abacus", "interpreter:avx2"):
        with pytest.raises(tw.DeviceError, match=wrong.split(":")[-1]):
            backend_for(wrong)
