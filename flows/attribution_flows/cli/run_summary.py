"""A run, for reading in the terminal."""

from typing import TYPE_CHECKING

from attribution_flows.cli.terminal import heading, plain, print_table, say

if TYPE_CHECKING:
    from attribution.tracing.results import Run


def print_run(run: "Run") -> None:
    heading(run.title or "Untitled behaviour")
    if run.themes:
        heading("What the model was representing")
        print_themes(run)
    heading("The documents that most likely taught it")
    print_table(
        ["rank", "score", "doc_id", "source", "text"],
        [[c.rank, f"{c.score:.1f}", c.doc_id, c.source, c.text] for c in run.candidates],
        limit=160,
    )
    heading(f"Run {run.run_id}")
    say(plain(f"attribution sql \"from candidates where run_id = '{run.run_id}' order by rank\"", "cyan"))


def print_themes(run: "Run") -> None:
    rows = [
        [
            theme.word,
            f"{theme.share:.0%}",
            "" if theme.base_share is None else f"{theme.base_share:.0%}",
            f"{theme.first_token!r}, {'before' if theme.before_reply else 'in'} the reply",
        ]
        for theme in run.themes
    ]
    print_table(["theme", "of explanations", "in the base model", "first at"], rows)
    say(plain("One explanation alone can invent details; trust what recurs.", "dim"))
