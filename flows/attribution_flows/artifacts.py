"""The summaries that flow runs leave in Prefect. Users' text appears only in code blocks, never as markup."""

import re
import shlex
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from attribution.store.home import Home
from attribution_flows.summaries import describe_build, describe_watch

if TYPE_CHECKING:
    from attribution.causes.results import Run
    from attribution.commands.index import BuildSummary

SHOWN_CHARACTERS = 160
LINE_CHARACTERS = 64
"""Prefect does not wrap a code block."""
CANDIDATES = "Leading documents"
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


def publish_run(run: "Run", home: Home) -> None:
    from attribution.causes.excerpts import clipped, excerpt_lines
    from attribution.pages.advice import headline, next_steps, open_page, what_sets_it_off
    from attribution.store.stored_run import StoredRun

    stored = StoredRun(home, run.run_id)
    where = ["--home", str(home.path)]
    steps = [open_page(stored, where), *next_steps(stored, where)]
    traced = (
        line
        for example in run.drawn_examples
        for line in excerpt_lines(1, example.body.turns[-2].text, example.reply, (), 2 * SHOWN_CHARACTERS)
    )
    publish(
        "trace",
        {
            "Finding": [
                clipped(run.title, SHOWN_CHARACTERS),
                f"{headline(stored)}.",
                run.finding,
                what_sets_it_off(stored),
            ],
            "The model's replies that were traced": traced,
            "Causes": (f"Cause {cause.cause}: {cause.summary}" for cause in run.causes),
            "Next": (f"# {step.purpose}\n{_continued(step.command)}" for step in steps),
            CANDIDATES: (line for it in run.candidates for line in it.lines(SHOWN_CHARACTERS)),
            "Notices": run.notices,
            "Run": [f"Run {run.run_id}, of build {run.build_id}."],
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
        if line.endswith("\\"):  # A command, which is already broken where it may be.
            lines.append(line)
            continue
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


def _continued(command: str) -> str:
    """Over several lines, which a shell joins again. A quoted word cannot be broken."""
    lines = [""]
    for word in map(shlex.quote, shlex.split(command)):
        for piece in (
            [f"{word} "] if "'" in word else re.findall(rf".{{1,{LINE_CHARACTERS - 1}}}", f"{word} ")
        ):
            if lines[-1] and len(lines[-1]) + len(piece) >= LINE_CHARACTERS:
                lines.append("")
            lines[-1] += piece
    return "\\\n".join(lines).rstrip()
