"""The summaries that flow runs leave in Prefect. Users' text appears only in code blocks, never as markup."""

import re
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from attribution_flows.summaries import describe_build, describe_watch

if TYPE_CHECKING:
    from attribution.causes.results import Run
    from attribution.commands.index import BuildSummary

SHOWN_CHARACTERS = 160
LINE_CHARACTERS = 88
"""Prefect does not wrap a code block."""
CANDIDATES = "Candidates: rank, score, id, source and text"
SPARKLINE_POINTS, BARS = 24, "▁▂▃▄▅▆▇█"


def publish_build(build: "BuildSummary") -> None:
    publish(
        "build",
        {
            "Build": [describe_build(build)],
            "Watched reports": map(describe_watch, build.watched),
            "Notices": build.notices,
        },
    )


def publish_run(run: "Run") -> None:
    candidates = (
        f"{c.rank:>2}  {c.score:5.1f}  {_line(c.doc_id)}  {_line(c.source)}\n    {_line(c.text)}"
        for c in run.candidates
    )
    publish(
        "trace",
        {
            "Run": [_line(run.title), f"Run {run.run_id}, of build {run.build_id}.", run.page],
            "Finding": [run.finding, run.trigger.summary if run.trigger else ""],
            "Causes": (f"Cause {cause.cause}: {cause.summary}" for cause in run.causes),
            CANDIDATES: candidates,
            "Notices": run.notices,
        },
        unlogged=[CANDIDATES],
    )


def publish_nla(folder: Path) -> None:
    from attribution.nla.training.workspace import read_curves

    curves = (f"{_sparkline(values)}  {name}" for name, values in read_curves(folder).items())
    publish("nla", {"NLA": [str(folder)], "Curves, which curves.csv holds in full": curves})


def publish(key: str, sections: dict[str, Iterable[str]], unlogged: Collection[str] = ()) -> None:
    """Leaves an artifact, and says the same in the flow run's log, which is what opens first."""
    blocks = {heading: "\n".join(filter(None, lines)) for heading, lines in sections.items()}
    markdown = "\n\n".join(f"### {heading}\n\n{fenced(text)}" for heading, text in blocks.items() if text)
    create_markdown_artifact(markdown, key=key)
    for heading, text in blocks.items():
        if text and heading not in unlogged:
            get_run_logger().info("%s: %s", heading, printable(text))


def fenced(text: str) -> str:
    """A code block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{_wrapped(printable(text))}\n{fence}"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _wrapped(text: str) -> str:
    """At spaces only, so that ids and paths can be copied."""
    lines = []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip()))
        lines += textwrap.wrap(
            line, LINE_CHARACTERS, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        ) or [""]
    return "\n".join(lines)


def _sparkline(values: list[float]) -> str:
    size = -(-len(values) // SPARKLINE_POINTS)
    means = [fmean(values[start : start + size]) for start in range(0, len(values), size)]
    low, span = min(means), (max(means) - min(means)) or 1
    bars = "".join(BARS[round((mean - low) / span * (len(BARS) - 1))] for mean in means)
    return f"{means[0]:6.2f} {bars} {means[-1]:.2f}"


def _line(text: str) -> str:
    return " ".join(text[:SHOWN_CHARACTERS].split())
