"""`tunewright devices`."""

from __future__ import annotations

from dataclasses import asdict

import tunewright as tw
from tunewright.cli import output


def devices(as_json: output.JsonFlag = False) -> None:
    """List the devices that kernels can run on."""
    with output.errors_as_messages():
        present = tw.devices()
    if as_json:
        output.print_json({"version": 1, "devices": [asdict(device) for device in present]})
        return
    table = output.table("device", "description", "target", "threads", numeric=("threads",))
    for device in present:
        table.add_row(device.name, device.description, device.target, str(device.threads))
    output.console().print(table)
