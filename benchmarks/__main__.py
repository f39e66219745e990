"""`python -m benchmarks [SUITE] [OPTIONS]`: Markdown on standard output, and JSON in a folder."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks.functions import suite as functions
from benchmarks.harness import results

# A suite is a module with `add_arguments(parser)` and `run(options) -> SuiteResult`.
_SUITES = {"functions": functions}
_DEFAULT_SUITE = "functions"


def main(arguments: list[str]) -> int:
    name = arguments.pop(0) if arguments and arguments[0] in _SUITES else _DEFAULT_SUITE
    suite = _SUITES[name]
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks {name}",
        description=suite.__doc__,
        epilog=f"Suites: {', '.join(_SUITES)}. The default is {_DEFAULT_SUITE}.",
    )
    suite.add_arguments(parser)
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results",
        metavar="FOLDER",
        help="where the JSON goes (default: benchmarks/results)",
    )
    options = parser.parse_args(arguments)
    result = suite.run(options)
    print(f"{results.describe_machine()}\n\n{result.markdown}")
    print(f"Saved {results.save(name, result, options.results)}", file=sys.stderr)
    return 0 if result.ok else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
