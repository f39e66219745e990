"""The example decoder, beside the memory's limit, transformers and llama.cpp."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness.options import positive
from benchmarks.harness.process import Worker, WorkerError
from benchmarks.harness.tables import duration, megabytes, percent, ratio, table
from benchmarks.harness.timing import alternate
from tunewright.backends.cpu import ceiling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = (
    "Once upon a time, in a village at the foot of a mountain, there lived",
    "The main difference between a compiler and an interpreter is that",
    'def fibonacci(n):\n    """Return the n-th Fibonacci number."""\n   ',
)
STEPS = 32
OURS, TRANSFORMERS, LIMIT = "Tunewright", "transformers, float32", "the memory's limit"
_NO_VECTORS = "neither AVX nor NEON, so it is far below its usual speed"
_ENTRANTS = "benchmarks.megakernel.decoder_entrants"


@dataclass
class Row:
    rounds: list[dict[str, float]] = field(default_factory=list)
    same_prompts: int | None = None
    """How many it continues as transformers does."""
    start_s: float | None = None

    def median(self, key: str) -> float | None:
        return median(each[key] for each in self.rounds) if key in self.rounds[0] else None

    def speed_over(self, other: Row) -> float:
        """Round by round, since a shared machine's bandwidth drifts."""
        pairs = zip(self.rounds, other.rounds, strict=True)
        return median(theirs["token_s"] / own["token_s"] for own, theirs in pairs)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoder")
    group.add_argument("--model", default=MODEL, help=f"a folder or a hub name (default: {MODEL})")
    group.add_argument(
        "--context", type=positive(int), default=64, help="tokens in the timed prompt (default: 64)"
    )
    group.add_argument(
        "--llama-cpp", metavar="FOLDER", help="where llama-bench is (default: on the PATH)"
    )


def measure(options: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    with ExitStack() as stack:
        race = _Race(options, stack)
        race.enter_ours()
        with race.optional(TRANSFORMERS):
            race.enter_transformers()
        for dtype in ("bfloat16", "float16"):
            with race.optional(name := f"llama.cpp, {dtype}"):
                race.enter_llama_cpp(name, dtype)
        race.run()
    if race.rows[OURS].same_prompts not in (None, len(PROMPTS)):
        raise WorkerError("the decoder's greedy tokens differ from those of transformers")
    data = {name: asdict(row) for name, row in race.rows.items()}
    return _report(race, options), {"rows": data, "notes": race.notes, **race.facts}


class _Race:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        from examples.decoder.checkpoint import locate
        from examples.decoder.text import Text

        self._options, self._stack = options, stack
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tunewright-")))
        self._folder = locate(options.model).resolve()
        self._text = Text(self._folder)
        self._prompts = [self._text.encode(prompt) for prompt in PROMPTS]
        self._timed = (self._prompts[0] * options.context)[: options.context]
        self._timers: dict[str, Callable[[], dict[str, Any]]] = {}
        self._tokens: dict[str, list[list[int]]] = {}
        self.rows: dict[str, Row] = {}
        self.facts: dict[str, Any] = {}
        self.notes: list[str] = []

    @contextmanager
    def optional(self, name: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            if name in (OURS, LIMIT):
                raise
            self.notes.append(f"Left out: {name} ({str(error).splitlines()[0]}).")
            self.rows.pop(name, None)

    def enter_ours(self) -> None:
        with self._worker("Tunewright") as first:
            self.facts["cold_start_s"] = self._start(first)
        worker = self._enter(OURS, "Tunewright")
        self.facts["each_token"] = worker.call("counts", steps=STEPS)
        self.facts["bytes"] = size = worker.call(
            "bytes_read", position=len(self._timed) + STEPS // 2
        )
        self.rows[LIMIT] = Row()
        self._timers[LIMIT] = lambda: {"token_s": ceiling.measure().least_seconds(0, size)}

    def enter_transformers(self) -> None:
        self._enter(TRANSFORMERS, "Transformers")
        pairs = zip(self._tokens[OURS], self._tokens[TRANSFORMERS], strict=True)
        self.rows[OURS].same_prompts = sum(ours == theirs for ours, theirs in pairs)

    def enter_llama_cpp(self, name: str, dtype: str) -> None:
        from benchmarks.megakernel.decoder_llama_cpp import LlamaCpp

        if not (program := shutil.which("llama-bench", path=self._options.llama_cpp)):
            raise WorkerError("llama-bench was not found; see --llama-cpp")
        if not find_spec("gguf"):
            raise WorkerError("converting the weights needs the package gguf")
        peer = LlamaCpp(Path(program).parent, self._folder, dtype, self._scratch)
        self.rows[name] = row = Row()
        if "llama_cpp_vectors" not in self.facts:
            self.facts["llama_cpp_vectors"] = vectors = peer.vector_instructions()
            self.notes.append(f"llama.cpp was built with {', '.join(vectors) or _NO_VECTORS}.")
        if TRANSFORMERS in self._tokens:
            texts = ("".join(self._text.decode(tokens)) for tokens in self._tokens[TRANSFORMERS])
            row.same_prompts = sum(
                peer.continuation(prompt, STEPS).rstrip() == text.rstrip()
                for prompt, text in zip(PROMPTS, texts, strict=True)
            )
        self._timers[name] = partial(peer.times, len(self._timed), STEPS)

    def run(self) -> None:
        for name in alternate(list(self.rows), self._options.rounds):
            if name in self.rows:
                with self.optional(name):
                    self.rows[name].rounds.append(self._timers[name]())

    def _worker(self, entrant: str) -> Worker:
        return Worker(f"{_ENTRANTS}:{entrant}", {"TUNEWRIGHT_CACHE_DIR": str(self._scratch / "tw")})

    def _start(self, worker: Worker) -> float:
        return worker.call("start", folder=str(self._folder), prompt=self._timed)

    def _enter(self, name: str, entrant: str) -> Worker:
        worker = self._stack.enter_context(self._worker(entrant))
        self.rows[name] = Row(start_s=self._start(worker))
        runs = [worker.call("run", prompt=prompt, count=STEPS) for prompt in self._prompts]
        self._tokens[name] = [run["tokens"] for run in runs]
        self._timers[name] = partial(worker.call, "run", prompt=self._timed, count=STEPS)
        return worker


def _report(race: _Race, options: argparse.Namespace) -> str:
    rows, facts = race.rows, race.facts
    headings = ["decoder", "a token", "of the limit", "Tunewright's speed", "the prompt"]
    lines = [
        [
            name,
            duration(row.median("token_s")),
            percent(row.speed_over(rows[LIMIT])),
            "" if name in (OURS, LIMIT) else ratio(rows[OURS].speed_over(row)),
            duration(row.median("prompt_s")),
            duration(row.start_s),
            "" if row.same_prompts is None else f"{row.same_prompts} of {len(PROMPTS)}",
        ]
        for name, row in sorted(rows.items(), key=lambda item: item[0] != LIMIT)
    ]
    each = facts["each_token"]
    return "\n\n".join(
        [
            f"{options.model}, {STEPS} greedy tokens after a prompt of {options.context}:",
            table([*headings, "start", "same tokens"], lines),
            f"A token takes {each['launches']:g} launch and {each['compiles']:g} compilations, and "
            f"reads {megabytes(facts['bytes'])}; the limit is that over the measured bandwidth. "
            "The start runs from before the imports to the first token; with an empty code cache, "
            f"Tunewright's is {duration(facts['cold_start_s'])}. Tokens are compared with those of "
            f"transformers on {len(PROMPTS)} prompts.",
            *race.notes,
        ]
    )
