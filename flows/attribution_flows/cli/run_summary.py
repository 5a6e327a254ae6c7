"""A run and its check, for reading in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.padding import Padding

from attribution.store.home import Home
from attribution_flows.cli.terminal import heading, notify, out, plain, print_table, say

if TYPE_CHECKING:
    from attribution.behaviour.verdict import Check
    from attribution.causes.replay.results import Replay
    from attribution.causes.results import Candidate, Run
    from attribution.corpus.report import Example
    from attribution.explanations.themes import Theme

BRIEF_LIST = 3
TEXT_CHARACTERS = 145


def print_run(run: "Run", home: Home) -> None:
    from attribution.pages.advice import next_steps, open_page, what_sets_it_off
    from attribution.store.stored_run import StoredRun

    stored = StoredRun(home, run.run_id)
    heading(run.title or "Untitled behaviour")
    out.print(plain(run.finding))
    if stored.row["condition"]:
        say(f"Only documents where {stored.row['condition']} were searched.")
    out.print(plain(what_sets_it_off(stored)))
    notify(fault.description for fault in run.check.faults if fault.description not in run.finding)
    _print_drawn(run.drawn_examples)
    if run.themes:
        heading("What the model was representing")
        _print_themes(run.themes)
    for cause in run.causes:
        heading(f"Cause {cause.cause}")
        out.print(plain(cause.summary))
        for value in cause.metadata:
            say(
                f"{value.field} is {value.value!r} in {value.share:.0%} of them, "
                f"and {value.corpus_share:.0%} of the corpus."
            )
    if run.replay:
        _print_replay(run.replay)
    for group in run.related:
        heading("Related, not accused: the same kind of reply")
        out.print(plain(group.summary))
    _print_candidates("Leading documents" if run.causes else "Nearest documents, not accused", run.candidates)
    _print_candidates("Documents that push the other way", run.opposing[:BRIEF_LIST])
    _print_candidates(
        f"Not yet trained on, and likely to teach it: {len(run.upcoming)}", run.upcoming[:BRIEF_LIST]
    )
    heading(f"Run {run.run_id}")
    where = [] if home == Home.at() else ["--home", str(home.path)]
    for step in [open_page(stored, where), *next_steps(stored, where)]:
        say(plain(step.command, "cyan"), plain(f" # {step.purpose}", "dim"))


def print_check(check: "Check") -> None:
    from attribution.pages.advice import reconcile

    heading(check.verdict.capitalize())
    out.print(plain(f"{check.summary} {reconcile(check.model_dump()) or ''}"))
    out.print()
    rows = [
        [c.name, f"{c.log_probability:.1f}", f"{c.reproduced} of {check.examples}"] for c in check.checkpoints
    ]
    print_table(["checkpoint", "log-probability", "examples within reach"], rows)
    notify(fault.description for fault in check.faults if fault.description not in check.summary)


def _print_replay(replay: "Replay") -> None:
    from attribution.pages.advice import ARMS

    heading("Replay: the base model, trained briefly")
    rows = [
        ["Nothing", "", f"{replay.base_log_probability:.1f}", ""],
        *([ARMS[it.arm], str(it.documents), f"{it.log_probability:.1f}", it.outcome] for it in replay.arms),
        ["Everything (the tuned model)", "", f"{replay.tuned_log_probability:.1f}", ""],
    ]
    print_table(["trained on", "documents", "log-probability a token", "the behaviour"], rows)


def _print_drawn(examples: Sequence["Example"]) -> None:
    if examples:
        heading("The model's replies that were traced")
    for example in examples:
        out.print(plain(example.body.turns[-2].text, "dim", TEXT_CHARACTERS))
        out.print(Padding.indent(plain(example.reply), 2))


def _print_candidates(title: str, candidates: Sequence["Candidate"]) -> None:
    if candidates:
        heading(title)
    for candidate in candidates:
        first, *excerpt = candidate.lines(TEXT_CHARACTERS)
        say(plain(first, "cyan"))
        for line in excerpt:
            out.print(Padding.indent(plain(line.strip()), 4))


def _print_themes(themes: Sequence["Theme"]) -> None:
    from attribution.pages.advice import METHODS

    rows = [
        [
            theme.word,
            theme.method,
            f"{theme.share:.0%}",
            "" if theme.base_share is None else f"{theme.base_share:.0%}",
            theme.evidence,
            theme.first_token and f"{theme.first_token!r}{'' if theme.before_reply else ', in the reply'}",
            list(dict.fromkeys(trigger.word for trigger in theme.triggers)),
        ]
        for theme in themes
    ]
    print_table(["theme", "found by", "tuned", "base", "the rise is", "first at", "gone without"], rows)
    out.print(
        plain(
            " ".join(METHODS[method] for method in dict.fromkeys(theme.method for theme in themes)),
            "dim",
        )
    )
