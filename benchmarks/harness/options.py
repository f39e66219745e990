"""Types for the suites' command-line options."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence


def add_selection(
    parser: argparse.ArgumentParser,
    flags: Sequence[str],
    names: Sequence[str],
    groups: Mapping[str, Sequence[str]],
) -> None:
    """An option that takes names and groups of names, with commas between."""
    choices = ", ".join([*names, *groups])

    def parse(text: str) -> list[str]:
        picked = [name for word in text.split(",") for name in groups.get(word, [word])]
        if unknown := [name for name in picked if name not in names]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {choices}")
        return [name for name in names if name in picked]

    parser.add_argument(
        *flags, type=parse, default="all", metavar="A,B", help=f"any of {choices} (default: all)"
    )


def add_effort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-r", "--rounds", type=positive(int), default=5, help="timed rounds (default: 5)"
    )
    parser.add_argument(
        "--budget",
        type=positive(float),
        default=2.0,
        metavar="SECONDS",
        help="for tuning each workload (default: 2)",
    )


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text} is not a number above zero")
        return value

    return number
