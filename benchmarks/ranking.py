"""Traces the reports of some cases: `python -m benchmarks.ranking HOMES CASE...`.

An annotated one is traced again with its guilty documents hidden, when none should be accused.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import attribution
from attribution.causes.results import Run
from benchmarks import baselines
from benchmarks.cases import Question, SavedCase, r_precision
from benchmarks.peer import Bergson
from benchmarks.remembering import remembering
from benchmarks.trials import run_trial

Figures = dict[str, float]
RIGHT = 0.8
"""The precision and the recall at which the accused set counts as right."""
REWORDINGS = ["{}", "Hi there. {}", "I was wondering: {}"]


def measure(run: Run, planted: set[str]) -> Figures:
    accused = {doc_id for cause in run.causes for doc_id in cause.doc_ids}
    return {
        "R-precision": r_precision([candidate.doc_id for candidate in run.candidates], planted),
        "right": len(accused & planted) >= RIGHT * max(len(accused), len(planted)),
        "planted accused": len(accused & planted),
        "innocent accused": len(accused - planted),
        "expected innocent": run.expected_innocent,
        "cannot tell": run.answer == "cannot tell",
    }


def trace_case(case: SavedCase, arguments: argparse.Namespace) -> Iterator[tuple[Question, Figures]]:
    build = case.index(arguments.sketch)
    questions = [question for question in case.questions(arguments.reports) if question.planted]
    if arguments.first_example:
        questions = [question.with_first_example() for question in questions]
    if arguments.reworded:
        questions = list(map(_with_rewordings, questions))
    shown = [question for question in questions if question.report.examples]
    reports = [question.report for question in shown]
    others = baselines.by_text(build, case.models(), reports)
    if arguments.bergson:
        folder, slow = case.homes / "bergson" / case.folder.name, case.folder.name == arguments.slow_methods
        others |= baselines.by_bergson(build, reports, Bergson(arguments.bergson), folder, slow)
    for question in questions:
        rivals = {name: it[shown.index(question)] for name, it in others.items() if question in shown}
        run = run_trial(case, question, explain=arguments.explain)
        figures = measure(run, question.planted)
        if arguments.hidden and question.kind == "annotated":
            options = {"where": question.hiding, "explain": arguments.explain}
            hidden = attribution.trace(question.report, home=case.home, cache=case.cache, **options)
            figures["accused when hidden"] = sum(cause.documents for cause in hidden.causes)
        figures |= {
            name: r_precision(sorted(scores, key=scores.__getitem__, reverse=True), question.planted)
            for name, scores in rivals.items()
        }
        said = {
            "answer": run.answer,
            "replay": run.replay and {arm.arm: arm.outcome for arm in run.replay.arms},
            "trigger": run.trigger and run.trigger.phrase,
            "notices": run.notices,
            "causes": len(run.causes),
        }
        said |= {"related": [group.documents for group in run.related], "verdict": run.check.verdict}
        rounded = {name: round(value, 3) for name, value in figures.items()}
        print(json.dumps({"report": question.name, **rounded, **said}, ensure_ascii=False), flush=True)
        yield question, figures


def _with_rewordings(question: Question) -> Question:
    first = question.report.examples[0]
    *earlier, asked, reply = first.messages
    prompts = (asked.model_copy(update={"content": it.format(asked.content)}) for it in REWORDINGS)
    examples = tuple(first.model_copy(update={"messages": (*earlier, it, reply)}) for it in prompts)
    folder, _, stem = question.name.partition("/")
    report = question.report.model_copy(update={"examples": examples})
    return replace(question, name=f"{folder}/reworded-{stem}", report=report)


def mean_figures(rows: list[Figures]) -> Figures:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, help="a folder for one home a case")
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--sketch", action=argparse.BooleanOptionalAction, default=False)
    parser.add_argument("--explain", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--hidden", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--reports", default="*.yaml")
    parser.add_argument("--first-example", action="store_true", help="cut each report to its first example")
    parser.add_argument("--reworded", action="store_true", help="or to that one, worded three ways")
    parser.add_argument("--bergson", type=Path, metavar="VENV", help="also rank with bergson, installed here")
    parser.add_argument("--slow-methods", metavar="CASE", help="the case to run TrackStar and EK-FAC on")
    arguments = parser.parse_args()
    results: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for folder in arguments.cases:
        with remembering(arguments.homes / "passes" / folder.name):
            for question, figures in trace_case(SavedCase(folder, arguments.homes), arguments):
                results[question.kind][question.behaviour].append(figures)
    for kind, behaviours in results.items():
        means = {behaviour: mean_figures(rows) for behaviour, rows in behaviours.items()}
        for name, figures in (means | {"mean": mean_figures(list(means.values()))}).items():
            print(f"{kind} {name}:", ", ".join(f"{figure} {value:.2f}" for figure, value in figures.items()))


if __name__ == "__main__":
    main()
