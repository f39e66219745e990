"""The megakernel beside thread pools, plain launches and other ways to run a language model."""

from __future__ import annotations

import argparse

from benchmarks.harness.options import add_selection
from benchmarks.harness.parts import run_parts
from benchmarks.harness.results import SuiteResult
from benchmarks.megakernel import chains, decoder, tasks

_PARTS = {"tasks": tasks, "chains": chains, "decoder": decoder}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, ["-p", "--parts"], list(_PARTS), {"all": list(_PARTS)})
    decoder.add_arguments(parser)


def run(options: argparse.Namespace) -> SuiteResult:
    return run_parts(_PARTS, options)
