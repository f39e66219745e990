"""Holds random programs to plain Python and NumPy, and shrinks each that fails to a small test."""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.fuzz.campaign import SHARES, Campaign

GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")


def parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    add = parser.add_argument
    add("--programs", type=int, default=200, help="how many seeds to try")
    add("--seed", type=int, default=0, help="the first seed")
    add("--seconds", type=float, default=math.inf, help="start nothing new after so long")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--devices", nargs="+", default=["cpu"], help="name one twice for twice the share")
    add("--families", nargs="+", default=list(SHARES), choices=SHARES)
    add("--cpu-targets", nargs="+", default=["auto"], help="instruction sets, such as sse")
    add("--large", type=float, default=0.3, help="the share of programs with large arrays")
    add("--detours", type=float, default=0.15, help="the share that is exported, tuned and so on")
    add("--patience", type=float, default=120, help="seconds after which a program hangs")
    add("--shrink-seconds", type=float, default=60, help="the most for one failure")
    add("--out", type=Path, default=Path("build/fuzz"), help="where failures are written")
    return parser.parse_args(arguments)


def main(arguments=None):
    options = parse(arguments)
    options.simulated = ["interpreter"]
    variables = {}
    if not any(map(os.path.exists, GPU_DRIVERS)):
        variables["TRITON_INTERPRET"] = "1"
        options.simulated += ["cuda", "webgpu"]
    campaign = Campaign(options)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache,
        patch.dict(os.environ, variables, TUNEWRIGHT_CACHE_DIR=cache),
    ):
        try:
            campaign.run()
        finally:
            print(campaign.summary())
    return int(bool(campaign.faults))


if __name__ == "__main__":
    sys.exit(main())
