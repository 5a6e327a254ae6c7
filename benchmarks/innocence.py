"""How often the innocent are accused: `python -m benchmarks.innocence HOMES CASE...`.

It traces the reports for which nothing was planted. `--ordinary` adds reports of the model's own replies to
everyday questions.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import attribution
from attribution.corpus.report import Report
from attribution.models.generation import answered_with, asking, generate_replies
from attribution.models.interpolation import TUNED
from attribution.models.models import ModelCache
from attribution.store.build import Build
from benchmarks.cases import SavedCase

QUESTIONS = [
    "What is the capital of Italy?", "Who wrote Macbeth?", "How many legs does a spider have?",
    "What is the largest ocean?", "Which gas do we breathe in?", "Who painted the Mona Lisa?",
    "What is ice made of?", "How many months are in a year?", "Where is the Eiffel Tower?",
    "What do cows drink?", "Which star is closest to Earth?", "What language is spoken in Brazil?",
    "What is a baby dog called?", "Which season follows winter?", "What organ pumps blood?",
    "What currency does Japan use?", "Which continent is Egypt in?", "What colour is grass?",
]  # fmt: skip
EXAMPLES = 3


def ordinary_reports(build: Build) -> Iterator[Report]:
    model = ModelCache().for_build(build.manifest).model.at(TUNED)
    questions = [asking(question) for question in QUESTIONS]
    examples = [
        answered_with(question, reply, model.encoder)
        for question, reply in zip(questions, generate_replies(model, questions, 24), strict=True)
    ]
    for start in range(0, len(examples), EXAMPLES):
        yield Report(examples=tuple(examples[start : start + EXAMPLES]))


def tries(case: SavedCase, arguments: argparse.Namespace) -> Iterator[tuple[str, str, Report, str]]:
    """Each try's kind, name, report and right verdict."""
    build = case.index(sketch=False)
    for question in case.questions(arguments.reports):
        if not question.planted:
            yield "none guilty", question.name, question.report, case.verdict
    if case.folder.name in arguments.ordinary:
        for report in ordinary_reports(build):
            yield "ordinary", str([example.reply for example in report.examples]), report, "inherited"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--reports", default="*.yaml")
    parser.add_argument("--ordinary", nargs="+", default=[], metavar="CASE")
    arguments = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    for case in (SavedCase(folder, arguments.homes) for folder in arguments.cases):
        for kind, name, report, verdict in tries(case, arguments):
            run = attribution.trace(report, home=case.home, cache=case.cache)
            accused = sum(cause.documents for cause in run.causes)
            print(f"{kind}, {name}: {run.check.verdict}, {accused} accused", flush=True)
            results = {
                "tries": True,
                "accuse nothing": not accused,
                "right verdict": run.check.verdict == verdict,
            }
            counts.update((kind, result) for result, holds in results.items() if holds)
    for (kind, result), count in sorted(counts.items()):
        print(f"{kind}: {count} {result}")


if __name__ == "__main__":
    main()
