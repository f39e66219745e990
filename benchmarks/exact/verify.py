"""How long `tw.verify` takes on the numbered examples, as the first call of a fresh process."""

from __future__ import annotations

import argparse
import runpy
import tempfile
from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import Any

import tunewright as tw
from benchmarks.harness.process import Worker
from benchmarks.harness.tables import duration, table

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("[0-9][0-9]_*.py"))
TARGETS = ("cpu:avx2", "cpu:avx512")


class Entrant:
    def verify(self, path: str, name: str, target: str) -> dict[str, Any]:
        example = runpy.run_path(path)
        arguments = example["make_arguments"]()
        start = perf_counter()
        certificate = tw.verify(example[name], *arguments, target=target)
        seconds = perf_counter() - start
        counts = Counter(each.status for each in certificate.obligations)
        if counts["refuted"]:
            raise RuntimeError(str(certificate))
        return {"seconds": seconds, "proved": counts["proved"], "unknown": counts["unknown"]}


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    runs = [_run(path, target) for path in EXAMPLES for target in TARGETS]
    counted = ["example", "target", "proved", "unknown"]
    rows = [[*(str(run[key]) for key in counted), duration(run["seconds"])] for run in runs]
    title = "`tw.verify` on the examples, with an empty cache and z3's import included:"
    return f"{title}\n\n{table([*counted, 'time'], rows)}", {"runs": runs}


def _run(path: Path, target: str) -> dict[str, Any]:
    name = path.stem.partition("_")[2]
    with (
        tempfile.TemporaryDirectory(prefix="tunewright-bench-") as cache,
        Worker(f"{__name__}:Entrant", {"TUNEWRIGHT_CACHE_DIR": cache}) as worker,
    ):
        found: dict[str, Any] = worker.call("verify", path=str(path), name=name, target=target)
    return {"example": name, "target": target} | found
