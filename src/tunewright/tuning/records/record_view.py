"""A tuning record as HTML: each candidate's time with its spread, and why it lost."""

from __future__ import annotations

from collections import defaultdict

from tunewright.support import markup
from tunewright.support.markup import Content, Markup, counted, folded, join, tag
from tunewright.tuning.records.record import Benchmark, TuningRecord, format_time

_MOST_UNFOLDED = 6
_WIDEST_RATIO = 5
"""Bars end at so many times the winner's, so that close rivals can still be told apart."""
_SOURCES = {"measured": "measured", "cache": "from the cache", "declared": "the default"}


def for_notebook(record: TuningRecord) -> Markup:
    heading = tag("h3", record.name, " ", tag("small", record.description))
    kernels = (
        folded([tag("code", each.name), f" {each.selected}"], candidates(each))
        for each in record.kernels
    )
    return markup.for_notebook(heading, candidates(record), kernels)


def candidates(record: TuningRecord, noun: str = "candidate") -> Markup:
    notes = [tag("p.note", note) for note in record.notes]
    if not record.benchmarks:
        return join(tag("p.note", tag("code", record.selected), " runs, unmeasured."), notes)
    named = {each.name: each for each in record.benchmarks}
    timed = [named.pop(name) for name in record.ranking()]
    skipped: dict[str, list[str]] = defaultdict(list)
    refused = []
    for each in named.values():
        if each.status == "skipped":
            skipped[each.reason].append(each.name)
        else:
            refused.append(each)
    is_short = len(timed) <= _MOST_UNFOLDED + 1
    first, rest = (timed, []) if is_short else (timed[:_MOST_UNFOLDED], timed[_MOST_UNFOLDED:])
    least = (record.winner and record.winner.median_ns) or 0
    longest = max((each.high_ns or each.median_ns or 0 for each in timed), default=0)
    scale = min(longest, _WIDEST_RATIO * least) or 1

    def table(benchmarks: list[Benchmark], head: Content = None) -> Markup:
        rows = (_row(record, each, scale) for each in benchmarks)
        return tag("table.race", head, tag("tbody", rows))

    headings = noun, "median and quartiles", "time", f"outcome ({_SOURCES[record.source]})"
    return join(
        table([*first, *refused], tag("thead", tag("tr", (tag("th", each) for each in headings)))),
        folded(f"{len(rest)} slower", table(rest)) if rest else None,
        (
            folded(f"{len(names)} not timed: {reason}", tag("pre", "\n".join(names)))
            for reason, names in skipped.items()
        ),
        notes,
    )


def outcome(record: TuningRecord, own: Benchmark) -> str:
    """Why it won or lost."""
    winner = record.winner
    if own.status != "ok":
        return f"{own.status}: {own.reason}"
    if own.name == record.selected:
        return "winner, and the default" if own.name == record.declared else "winner"
    if not (winner and winner.median_ns and own.median_ns) or own.median_ns == winner.median_ns:
        return own.reason or "no faster than the winner"
    ratio = own.median_ns / winner.median_ns
    if ratio < 1:
        verdict = f"{1 - ratio:.1%} ahead, but with no clear lead in the race"
    else:
        verdict = f"{ratio:.1f} times as slow" if ratio >= 2 else f"{ratio - 1:.1%} slower"
        if own.low_ns and winner.high_ns and own.low_ns <= winner.high_ns:
            verdict += ", within the spread"
    default = "the default" if own.name == record.declared else ""
    return "; ".join(filter(None, [verdict, own.reason, default]))


def _row(record: TuningRecord, own: Benchmark, scale: float) -> Markup:
    is_timed = own.status == "ok" and own.median_ns is not None
    kind = "tr.won" if own.name == record.selected else "tr" if is_timed else "tr.refused"
    time = format_time(own.median_ns or 0), tag("small", f"n={own.sample_count}")
    return tag(
        kind,
        tag("td", tag("code", own.name)),
        tag("td", _bar(own, scale) if is_timed else None),
        tag("td", time if is_timed else None),
        tag("td", outcome(record, own)),
    )


def _bar(own: Benchmark, scale: float) -> Markup:
    def at(nanoseconds: float) -> str:
        return f"{97 * min(nanoseconds / scale, 1):.1f}%"

    median = own.median_ns or 0
    facts = [f"median {format_time(median)} of {counted(own.sample_count, 'sample')}"]
    shapes = [tag("rect", y=3, height=10, rx=2, width=at(median))]
    if own.low_ns is not None and own.high_ns is not None:
        facts.append(f"quartiles {format_time(own.low_ns)} and {format_time(own.high_ns)}")
        low, high = at(own.low_ns), at(own.high_ns)
        if own.low_ns < scale:
            shapes.append(tag("line", x1=low, x2=high, y1=8, y2=8))
            shapes += (tag("line", x1=end, x2=end, y1=4, y2=12) for end in (low, high))
    if median > scale:
        shapes.append(tag("line.cut", x1="91%", x2="93%", y1=15, y2=1))
    if own.largest_error is not None:
        facts.append(f"largest error {own.largest_error:.2g}")
    return tag("svg.bar", tag("title", ", ".join(facts)), shapes, role="img")
