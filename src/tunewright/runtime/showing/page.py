"""The report: one HTML file, which has no script and can fetch nothing."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tunewright.runtime.measuring.reports import FunctionReport
from tunewright.runtime.showing import plan
from tunewright.runtime.showing.roofline import roofline
from tunewright.support import markup
from tunewright.support.markup import Content, Markup, counted, join, tag
from tunewright.tuning.records.record import format_time
from tunewright.tuning.records.record_view import candidates

if TYPE_CHECKING:
    from tunewright.backends.cpu.ceiling import Ceiling

_PAGE_STYLE = "body{margin:0}html{color-scheme:light dark}"


class Section(NamedTuple):
    function: FunctionReport
    warning: str | None = None
    reference: str = "NumPy"
    """What `numpy_ns` is the time of."""
    noun: str = "strategy"
    """What `strategies` chose among."""


def page(
    title: str,
    facts: Sequence[str],
    sections: Sequence[Section],
    measure: Callable[[], Ceiling],
    warning: str | None = None,
) -> str:
    style = join(Markup(_PAGE_STYLE), markup.style())
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = [
        Markup('<meta charset="utf-8">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", f"{title} · Tunewright"),
        tag("style", style),
    ]
    header = tag("header", tag("p.brand", "Tunewright report"), tag("h1", title))
    main = tag(
        "main",
        header,
        tag("p.note", " · ".join(facts)),
        warning and tag("p.warning", warning),
        tag("nav", _contents(sections)),
        (_section(each, f"f{number}", measure) for number, each in enumerate(sections)),
    )
    return "<!DOCTYPE html>\n" + tag("html", tag("head", head), tag("body.tw", main), lang="en")


def _contents(sections: Sequence[Section]) -> Markup:
    def row(number: int, section: Section) -> list[Content]:
        own = section.function
        name = tag("a", own.name, href=f"#f{number}")
        time = "in NumPy" if own.fallback else format_time(own.median_ns) if own.median_ns else ""
        kernels = str(_kernel_count(own) or "")
        return [[name, tag("small.signature", own.signature)], kernels, time, _speedup(own)]

    rows = (row(*each) for each in enumerate(sections))
    return markup.table(["function", "kernels", "time", "speed-up"], rows, range(1, 4))


def _kernel_count(function: FunctionReport) -> int:
    stages = function.outline.stages if function.outline else ()
    return sum(stage.label.device != "numpy" for stage in stages)


def _speedup(function: FunctionReport) -> Content:
    if not (function.median_ns and function.numpy_ns):
        return None
    ratio = function.numpy_ns / function.median_ns
    text = f"{ratio:.{1 if ratio >= 2 else 2}f}\N{MULTIPLICATION SIGN}"
    return tag("span.good" if ratio >= 1 else "span.warn", text)


def _figures(section: Section) -> Iterator[tuple[str, Content]]:
    own = section.function
    if own.median_ns:
        yield "a call", format_time(own.median_ns)
    if own.numpy_ns:
        yield section.reference, format_time(own.numpy_ns)
    if speedup := _speedup(own):
        yield "speed-up", speedup
    if own.largest_error is not None:
        yield "largest error", f"{own.largest_error:.2g}"
    if own.outline:
        yield "target", own.outline.target


def _section(section: Section, anchor: str, measure: Callable[[], Ceiling]) -> Markup:
    own, outline = section.function, section.function.outline
    figures = (tag("div", tag("dt", name), tag("dd", value)) for name, value in _figures(section))
    warning = f"Runs in NumPy: {own.fallback}" if own.fallback else section.warning
    parts: list[Content] = [
        tag("h2", own.name, tag("small.signature", own.signature)),
        tag("dl.figures", figures),
        warning and tag("p.warning", warning),
    ]
    if own.strategies:
        parts += tag("h3", "Choice"), candidates(own.strategies, section.noun)
    if outline and outline.stages:
        size = tag("small", counted(_kernel_count(own), "kernel"))
        parts += tag("h3", "Plan ", size), plan.picture(outline, anchor)
        if plot := roofline(outline.stages, measure, anchor):
            parts += tag("h3", "Roofline"), plot
    if outline and outline.obligations:
        parts += tag("h3", "Obligations"), plan.obligations(outline.obligations)
    return tag("section", parts, id=anchor)
