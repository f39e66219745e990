"""A plan as HTML: a row for each stage, which unfolds to its candidates and its code."""

from __future__ import annotations

import linecache
import os
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from tunewright.runtime.showing.outline import Outline, Stage
from tunewright.runtime.showing.rails import rails
from tunewright.support import markup
from tunewright.support.errors import Error
from tunewright.support.location import Location
from tunewright.support.markup import Content, Markup, counted, folded, join, tag
from tunewright.support.obligations import Obligation
from tunewright.tuning.records.record import format_time
from tunewright.tuning.records.record_view import candidates

_MOST_UNFOLDED, _MOST_LINES, _MOST_NAMES, _MOST_LISTED = 3, 14, 8, 8
_LANGUAGES = {"llvm": "LLVM IR", "triton": "Triton", "wgsl": "WGSL", "blas": "BLAS call"}


def for_notebook(name: str, headline: str, outline: Outline) -> Markup:
    """It compiles nothing, and so has no code."""
    heading = tag("h3", name, " ", tag("small", headline))
    return markup.for_notebook(heading, picture(outline), obligations(outline.obligations))


def picture(outline: Outline, anchor: str | None = None) -> Markup:
    """With an anchor it is for a page: the stages can be linked to, and have their code."""
    stages = outline.stages
    times = [(stage.median_ns or 0) * stage.launches for stage in stages]
    is_open = anchor is not None and len(stages) <= _MOST_UNFOLDED
    rows = []
    for number, (stage, rail) in enumerate(zip(stages, rails(stages), strict=True)):
        timing = _timing(stage, times[number], times)
        is_brief = len(stages) > _MOST_LISTED and len(stage.label.lines) > 2
        lines = stage.label.lines
        shown = lines[: 2 if is_brief else _MOST_LINES]
        more = tag("span.note", f"and {counted(len(lines) - len(shown), 'line')} more")
        head = tag(
            "summary",
            tag("span.name", tag("code", stage.label.name), " ", stage.label.summary),
            timing,
            _source(shown),
            tag("span.flow", [more, " · "] if shown != lines else None, _flow(stage)),
        )
        body = [
            _source(lines) if shown != lines else None,
            _choice(stage),
            _code(stage) if anchor else None,
        ]
        details = tag("details", head, tag("div.inside", body), open=is_open)
        rows.append(tag("li", rail, details, id=anchor and f"{anchor}-{number}"))
    return join(tag("ol.plan", rows), (tag("p.note", note) for note in outline.notes))


def obligations(claims: Sequence[Obligation]) -> Content:
    def row(each: Obligation) -> list[Content]:
        unmet = "not met: blocked" if each.blocks else "not promised"
        evidence = tag("span.good", each.evidence) if each.evidence else tag("span.warn", unmet)
        return [each.source, each.claim, [evidence, tag("small", f" {each.severity}")]]

    if not claims:
        return None
    ordered = sorted(claims, key=lambda each: (not each.blocks, each.evidence is not None))
    unmet = sum(each.evidence is None for each in claims)
    title = counted(len(claims), "obligation") + (f", {unmet} not met" if unmet else ", all met")
    return folded(
        title, markup.table(["optimisation", "needs that", "evidence"], map(row, ordered))
    )


def _timing(stage: Stage, own_ns: float, times: Sequence[float]) -> Markup:
    launches = f"{stage.launches:,} \N{MULTIPLICATION SIGN} " if stage.launches > 1 else ""
    if not stage.median_ns:
        return tag("span.time", launches and f"{stage.launches:,} launches")
    share = own_ns / sum(times)
    bar = tag("rect", y=4, height=8, rx=2, width=f"{100 * own_ns / max(times):.1f}%")
    figure = [tag("svg.bar", bar, aria_hidden="true"), tag("small", f"{share:.0%}")]
    return tag("span.time", launches, format_time(stage.median_ns), figure if times[1:] else None)


def _flow(stage: Stage) -> str:
    def listed(names: Sequence[str]) -> str:
        hidden = len(names) - _MOST_NAMES
        return ", ".join(names[:_MOST_NAMES]) + (f" and {hidden} more" if hidden > 0 else "")

    return f"{listed(stage.reads)} → {listed(stage.writes)}".strip() if stage.writes else ""


def _source(lines: Sequence[Location]) -> Iterator[Markup]:
    for file, group in groupby(lines, lambda each: each.file):
        numbers = [each.line for each in group]
        texts = [linecache.getline(file, number).rstrip() for number in numbers]
        places = [f"{os.path.basename(file)}:{numbers[0]}", *map(str, numbers[1:])]
        pairs = zip(places, textwrap.dedent("\n".join(texts)).split("\n"), strict=True)
        yield tag("span.source", ([tag("small", at), tag("code", text)] for at, text in pairs))


def _choice(stage: Stage) -> Content:
    if stage.record and (stage.record.benchmarks or not stage.choices):
        is_other = stage.call and stage.median_ns and not stage.was_timed_at_this_size
        other = tag("p.note", f"Timed at another size of its class: {stage.record.description}")
        return [candidates(stage.record), other if is_other else None]
    if not stage.choices:
        return tag("p.note", "NumPy runs this step, so it has no candidates and no code.")
    offered = stage.choices.candidates
    rows = (
        [tag("code", each.name), format_time(each.score), each.boundedness]
        for each in offered[:_MOST_LISTED]
    )
    return [
        tag("p.note", f"Not tuned: the first of {counted(len(offered), 'candidate')} runs."),
        markup.table(["candidate", "estimate", "limit"], rows, numeric=[1]),
        (tag("p.note", note) for note in (stage.record.notes if stage.record else ())),
    ]


def _code(stage: Stage) -> Content:
    def listing(title: str, text: str) -> Markup:
        size = counted(len(text.splitlines()), "line")
        return folded([title, " ", tag("small", size)], tag("pre", text, tabindex=0))

    try:
        compiled = stage.compile()
    except Error as problem:
        return tag("p.note", f"There is no code: {problem}")
    if compiled is None:
        return None
    language = _LANGUAGES.get(compiled.language, compiled.language)
    return [listing("Kernel IR", compiled.ir), listing(f"Generated {language}", compiled.source)]
