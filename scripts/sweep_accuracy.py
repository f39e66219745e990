"""Prints the largest error of each elementary function, as compiled by `@tw.jit`.

Run `python -m scripts.sweep_accuracy` in the repository's root. It prints the table of
`docs/accuracy.md`, and fails if an error is over the limit.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

import tunewright as tw
from tests.harnesses import accuracy

FUNCTIONS = [*accuracy.UNARY.split(), *accuracy.BINARY.split()]
DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]
BATCH = 1 << 18
FAMILY = 20_000

Operands = Sequence[np.ndarray]


class Worst(NamedTuple):
    error: float = 0.0
    at: str = ""


def compiled(op: str, device: str, target: str) -> Callable[..., np.ndarray]:
    ufunc = scipy.special.erf if op == "erf" else getattr(np, op)
    function = tw.jit(lambda *operands: ufunc(*operands), device=device, strict=True)

    def call(*operands: np.ndarray) -> Any:
        with tw.settings(cpu_target=target, tune="off"):
            return function(*operands)

    return call


def every_float32() -> Iterator[Operands]:
    low_bits = np.arange(BATCH, dtype=np.uint32)
    for start in range(0, 1 << 32, BATCH):
        yield [(low_bits + np.uint32(start)).view(np.float32)]


def sampled(op: str, dtype: np.dtype, samples: int) -> Iterator[Operands]:
    rng = np.random.default_rng(0)
    for start in range(0, samples, FAMILY):
        count = min(FAMILY, samples - start)
        if op in accuracy.BINARY.split():
            yield accuracy.pairs(rng, op, dtype, count)
        else:
            yield [accuracy.singles(rng, op, dtype, count)]
    if op in accuracy.ANGULAR.split():
        yield [accuracy.hardest_angles(dtype)]


def worst_of(op: str, operands: Operands, found: np.ndarray, exact: np.ndarray) -> Worst:
    # Most results are correctly rounded, and measuring them would take most of the time.
    bits = f"u{found.itemsize}"
    differs = found.view(bits) != exact.astype(found.dtype).view(bits)
    (off,) = np.nonzero(differs & ~(np.isnan(found) & np.isnan(exact)))
    if not off.size:
        return Worst()
    operands, found, exact = [x[off] for x in operands], found[off], exact[off]
    errors = accuracy.ulps(found, exact, accuracy.unit_setter(op, exact, operands))
    place = errors.argmax()
    inputs = ", ".join(repr(x[place].item()) for x in operands)
    return Worst(float(errors[place]), f"{op}({inputs}) gave {found[place].item()!r}")


def sweep(
    op: str, functions: Sequence[Callable[..., np.ndarray]], batches: Iterator[Operands]
) -> list[Worst]:
    """Each function's worst case. Rounding alone costs half a unit."""
    worst = [Worst(0.5)] * len(functions)
    for operands in batches:
        exact = accuracy.reference(op, *operands)
        found = (worst_of(op, operands, function(*operands), exact) for function in functions)
        worst = list(map(max, worst, found))
    return worst


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cpu")
    add("--targets", nargs="+", default=["auto"], help="the CPU's instruction sets, a column each")
    add("--functions", nargs="+", default=FUNCTIONS, choices=FUNCTIONS, metavar="NAME")
    add("--samples", type=int, default=200_000, help="inputs in each of the twelve families")
    add(
        "--every",
        nargs="*",
        default=["exp", "log", "tanh"],
        choices=accuracy.UNARY.split(),
        metavar="NAME",
        help="the functions that get every float32, which takes minutes each; may be empty",
    )
    options = parser.parse_args(arguments)
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    return options


@np.errstate(all="ignore")
def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    labels = [options.device if target == "auto" else target for target in options.targets]
    columns = [f"{dtype}, {label}" for dtype in DTYPES for label in labels]
    print("| function |", " | ".join(columns), "|")
    print("| --- |" + " --- |" * len(columns))
    failures = []
    for op in options.functions:
        row = []
        for dtype in DTYPES:
            whole = op in options.every and dtype == np.float32
            batches = every_float32() if whole else sampled(op, dtype, options.samples)
            functions = [compiled(op, options.device, target) for target in options.targets]
            row += [(worst, "**" * whole) for worst in sweep(op, functions, batches)]
        cells = (f"{bold}{worst.error:.2f}{bold}" for worst, bold in row)
        print(f"| `{op}` |", " | ".join(cells), "|", flush=True)
        failures += [
            f"{column}: {worst.at}, off by {worst.error:.2f} ULP"
            for column, (worst, _) in zip(columns, row, strict=True)
            if worst.error > accuracy.LIMIT
        ]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
