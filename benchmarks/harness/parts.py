"""Runs a suite that is made of parts, so that one part's failure does not cost the others."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from types import ModuleType

from benchmarks.harness.process import WorkerError
from benchmarks.harness.results import SuiteResult


def run_parts(parts: Mapping[str, ModuleType], options: argparse.Namespace) -> SuiteResult:
    """Each has `measure(options) -> (markdown, data)`, which raises if Tunewright fails."""
    sections, data, ok = [], {}, True
    for name in options.parts:
        try:
            markdown, data[name] = parts[name].measure(options)
        except WorkerError as error:
            markdown, data[name], ok = f"{name} failed: {error}", {"failure": str(error)}, False
        sections.append(markdown)
    return SuiteResult("\n\n".join(sections), data, ok)
