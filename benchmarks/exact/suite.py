"""Exact algebra beside python-flint and galois."""

from __future__ import annotations

import argparse

from benchmarks.exact import modular, padic, solve, verify
from benchmarks.harness.options import add_selection
from benchmarks.harness.parts import run_parts
from benchmarks.harness.results import SuiteResult

_PARTS = {"modular": modular, "padic": padic, "solve": solve, "verify": verify}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ["-p", "--parts"], list(_PARTS), {"all": list(_PARTS)})


def run(options: argparse.Namespace) -> SuiteResult:
    return run_parts(_PARTS, options)
