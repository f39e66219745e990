"""`python -m benchmarks [SUITE] [OPTIONS]`: Markdown on standard output, and JSON in a folder."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks.artifacts import suite as artifacts
from benchmarks.exact import suite as exact
from benchmarks.functions import growth
from benchmarks.functions import suite as functions
from benchmarks.harness import results
from benchmarks.harness.options import add_effort
from benchmarks.kernels import suite as kernels
from benchmarks.megakernel import suite as megakernel
from benchmarks.models import suite as models
from benchmarks.tuner import suite as tuner

# A suite is a module with `add_arguments(parser)` and `run(options) -> SuiteResult`.
_SUITES = {
    "functions": functions,
    "growth": growth,
    "kernels": kernels,
    "megakernel": megakernel,
    "tuner": tuner,
    "exact": exact,
    "models": models,
    "artifacts": artifacts,
}
_DEFAULT_SUITE = "functions"


def main(arguments: list[str]) -> int:
    name = arguments.pop(0) if arguments and arguments[0] in (*_SUITES, "all") else _DEFAULT_SUITE
    # Every suite reads the options before any runs, so that a mistake costs no waiting.
    chosen = {each: _parse(each, arguments) for each in (_SUITES if name == "all" else [name])}
    ok = True
    for name, options in chosen.items():
        result = _SUITES[name].run(options)
        print(f"{results.describe_machine()}\n\n{result.markdown}")
        print(f"Saved {results.save(name, result, options.results)}", file=sys.stderr)
        ok &= result.ok
    return 0 if ok else 1


def _parse(name: str, arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks {name}",
        description=_SUITES[name].__doc__,
        epilog=f"Suites: {', '.join(_SUITES)}, or all. The default is {_DEFAULT_SUITE}.",
    )
    _SUITES[name].add_arguments(parser)
    add_effort(parser)
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results",
        metavar="FOLDER",
        help="where the JSON goes (default: benchmarks/results)",
    )
    return parser.parse_args(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
