"""Memory stays flat. Each test has a fresh process, which it measures through Linux's /proc."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def growth(case):
    command = [sys.executable, Path(__file__).with_name("growing.py"), case]
    grown = json.loads(subprocess.check_output(command))
    assert grown["references"] == grown["files"] == 0
    assert grown["code_maps"] <= 0 and grown["objects"] < 100 and grown["blocks"] < 900
    return grown


def test_a_million_calls():
    assert growth("calls")["resident_kb"] < 1000


@pytest.mark.slow
def test_a_thousand_distinct_functions():
    # llvmlite loses 1.5 KB with each pass builder. A function that is kept takes about 70 KB.
    assert growth("functions")["resident_kb"] < 10_000
