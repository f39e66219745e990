"""Exact algebra beside python-flint and galois."""

from __future__ import annotations

import argparse

from benchmarks.exact import modular, padic, solve, verify
from benchmarks.harness.options import add_selection
from benchmarks.harness.process import WorkerError
from benchmarks.harness.results import SuiteResult

# A part is a module with `measure(options) -> (markdown, data)`, which raises if Tunewright fails.
_PARTS = {
    "modular": modular,
    "padic": padic,
    "solve": solve,
    "verify": verify,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ["-p", "--parts"], list(_PARTS), {"all": list(_PARTS)})


def run(options: argparse.Namespace) -> SuiteResult:
    sections, data, ok = [], {}, True
    for name in options.parts:
        try:
            markdown, data[name] = _PARTS[name].measure(options)
        except WorkerError as error:
            markdown, data[name], ok = f"{name} failed: {error}", {"failure": str(error)}, False
        sections.append(markdown)
    return SuiteResult("\n\n".join(sections), data, ok)
