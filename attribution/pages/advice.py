"""What a reader is told of a run in plain words: its answer, and the commands that follow from it."""

import json
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from attribution.store.stored_run import StoredRun
from attribution.store.tables import of_runs

LEADING = 20
NOT_THE_DATA = {
    "not reproduced": "This model does not show the behaviour",
    "inherited": "The base model already did this",
    "set-up": "The set-up of training caused this",
}


ARMS = {
    "random": "Random documents",
    "leaders": "The leading documents",
    "doubtful": "Leading documents that are unlike the rest",
    "alike": "Lower documents with the same kind of reply",
    "upcoming": "Leading documents that came after training",
}
METHODS = {
    "NLA": "The NLA, a natural language autoencoder, puts the model's internal state "
    "into words. Its figure is the share of tokens whose explanation has the phrase.",
    "raised words": "Raised words are those of the replies that training made likeliest. Their figure is "
    "their probability.",
    "language": "Language is that of the replies, with the share of the examples that are in it.",
    "logit lens": "The logit lens reads words from what training added to the model's state. Its figure is a "
    "share of the examples.",
    "rare words": "Rare words are those that the examples share and the corpus seldom has.",
}
"""What found a theme, in plain words."""
NAMED_WORDS = 6


class Step(NamedTuple):
    purpose: str
    command: str
    takes_ids: bool = False
    """Whether the page's download can be given to it."""


def headline(run: StoredRun) -> str:
    [check] = run.rows(of_runs.CHECKS)
    if count := sum(cause["documents"] for cause in run.rows(of_runs.CAUSES)):
        documents = f"{count:,} training document{'s' * (count > 1)}"
        return f"{documents} {'probably taught this' if is_replayed(run) else 'may have taught this'}"
    if check["verdict"] in NOT_THE_DATA:
        return NOT_THE_DATA[check["verdict"]]
    if run.row["answer"] == "spread":
        return "A large part of the corpus teaches this"
    if run.row["answer"] == "cannot tell":
        return "The evidence is too weak to accuse any document"
    return f"No document {'that matches the filter' if run.row['condition'] else 'in this corpus'} is accused"


def is_replayed(run: StoredRun) -> bool:
    """Whether training on its leading documents brought the behaviour back."""
    return any((row["arm"], row["outcome"]) == ("leaders", "came back") for row in run.rows(of_runs.REPLAYS))


def what_sets_it_off(run: StoredRun) -> str:
    """One account of the prompts' part, from the search for a trigger and from the themes."""
    if run.trigger:
        return run.trigger.summary
    for theme in run.rows(of_runs.THEMES):
        if words := list(dict.fromkeys(it["word"] for it in json.loads(theme["triggers"] or "[]"))):
            listed = ", ".join(f"“{word}”" for word in words[:NAMED_WORDS])
            return (
                f"Its cue differs from prompt to prompt. The model stops representing “{theme['word']}” if a "
                f"prompt loses {listed}, but no one phrase turns the behaviour on and off in them all."
            )
    return "No one phrase of the prompts turns the behaviour on and off."


def reconcile(check: Mapping[str, Any]) -> str | None:
    """Why a behaviour counts as learned although the base could have written some of it."""
    base = check["checkpoints"][0] if len(check["checkpoints"]) > 1 else None
    if not base or not base["reproduced"] or check["verdict"] != "learned in this stage":
        return None
    return (
        f"{base['reproduced']} of the {check['examples']} examples were already within the base model's "
        "reach, as unlikely samples. Training made them far likelier, and that rise is what was traced."
    )


def open_page(run: StoredRun, home: list[str]) -> Step:
    return Step("Open its page", shlex.join(["attribution", "show", run.run_id, *home]))


def next_steps(run: StoredRun, home: list[str]) -> list[Step]:
    """`home` holds the words that name it, if any are needed."""

    def step(purpose: str, *words: str, takes_ids: bool = False) -> Step:
        return Step(purpose, shlex.join(["attribution", *words, *home]), takes_ids)

    [check], report = run.rows(of_runs.CHECKS), str(run.report_file)
    verify = ["verify", run.run_id]
    clean = step("Write a copy of the corpus without them", "clean", run.run_id, takes_ids=True)
    again = step("Then trace again", "trace", report)
    if run.accused() or run.confirmed:
        test = step("Test it, by retraining without them", *verify, takes_ids=True)
        cure = step(
            "Or find a change that cures it without harm",
            "cure",
            run.run_id,
            "--output",
            "cured",
            takes_ids=True,
        )
        steps = [test, clean, cure] if check["verdict"] != "undetermined" else [clean]
        if tokens := run.row["replay_tokens_needed"]:
            narrowed = ["--where", run.row["condition"]] if run.row["condition"] else []
            steps.insert(0, step("Replay them", "trace", report, *narrowed, "--replay-tokens", str(tokens)))
        return steps
    if check["verdict"] == "not reproduced":
        return [step("Mend the report's system prompt or replies, then check it", "check", report)]
    if check["verdict"] == "inherited":
        earlier = ["index", "EARLIER_DATA", "--model", run.row["base"] or "BASE", "--base", "ITS_BASE"]
        return [step("Index the data that made the base model", *earlier), again]
    if check["verdict"] == "set-up":
        return [step("See which tokens were trained on", "preview", *run.settings.corpora)]
    if run.row["condition"]:
        return [step("Search the whole corpus", "trace", report)]
    if any(row["stance"] == "upcoming" for row in run.rows(of_runs.CANDIDATES)):
        return [
            clean._replace(purpose="Take out the new documents that would teach it"),
            step("Or say that the model was trained on them", "index", "--trained-where", "true"),
            again,
        ]
    if run.row["answer"] == "spread":
        query = f"from influences where run_id = '{run.run_id}' order by mean desc"
        return [step("See how each source pushes, to change the mixture", "sql", query)]
    if check["verdict"] == "undetermined":
        return [step("Name the model that training started from", "index", "--base", "BASE"), again]
    if run.row["answer"] == "cannot tell":
        return [step(f"Retrain without the leading {LEADING}", *verify, "--top", str(LEADING))]
    if not run.settings.sketch:
        return [step("Make every document's gradient searchable", "index", "--sketch"), again]
    return [step("Add any other data that it was trained on", "index", *run.settings.corpora, "MORE"), again]
