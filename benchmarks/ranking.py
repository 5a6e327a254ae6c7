"""Traces every report of some planted cases: `python -m benchmarks.ranking HOMES CASE...`."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import attribution
from attribution.causes.results import Run
from benchmarks import baselines
from benchmarks.cases import Question, SavedCase, r_precision
from benchmarks.peer import Bergson

Figures = dict[str, float]


def measure(run: Run, home: Path, planted: set[str]) -> Figures:
    rows = attribution.sql("FROM candidates WHERE run_id = ? ORDER BY rank", [run.run_id], home=home)
    by_gradient = sorted(rows, key=lambda row: -row["gradient_score"])
    accused = {doc_id for cause in run.causes for doc_id in cause.doc_ids}
    figures = {
        "R-precision": r_precision([row["doc_id"] for row in rows], planted),
        "gradients": r_precision([row["doc_id"] for row in by_gradient], planted),
        "named a cause": bool(accused),
        "planted accused": len(accused & planted) / len(planted),
    }
    return figures | ({"accused planted": len(accused & planted) / len(accused)} if accused else {})


def trace_case(case: SavedCase, arguments: argparse.Namespace) -> Iterator[tuple[Question, Figures]]:
    build, questions = case.index(arguments.sketch), case.questions(arguments.reports)
    reports = [question.report for question in questions]
    others = baselines.by_text(build, reports)
    if arguments.bergson:
        folder, slow = case.homes / "bergson" / case.folder.name, case.folder.name == arguments.slow_methods
        others |= baselines.by_bergson(build, reports, Bergson(arguments.bergson), folder, slow)
    for number, question in enumerate(questions):
        run = attribution.trace(question.report, home=case.home, explain=arguments.explain, cache=case.cache)
        figures = measure(run, case.home, question.planted)
        figures |= {
            name: r_precision(rankings[number], question.planted) for name, rankings in others.items()
        }
        print(
            json.dumps({"report": question.name, **{k: round(v, 3) for k, v in figures.items()}}), flush=True
        )
        yield question, figures


def mean_figures(rows: list[Figures]) -> Figures:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, help="a folder for one home a case")
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--sketch", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--explain", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--reports", default="*.yaml")
    parser.add_argument("--bergson", type=Path, metavar="VENV", help="also rank with bergson, installed here")
    parser.add_argument("--slow-methods", metavar="CASE", help="the case to run TrackStar and EK-FAC on")
    arguments = parser.parse_args()
    results: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    for folder in arguments.cases:
        for question, figures in trace_case(SavedCase(folder, arguments.homes), arguments):
            results[question.kind][question.behaviour].append(figures)
    for kind, behaviours in results.items():
        means = {behaviour: mean_figures(rows) for behaviour, rows in behaviours.items()}
        for name, figures in (means | {"mean": mean_figures(list(means.values()))}).items():
            print(f"{kind} {name}:", ", ".join(f"{figure} {value:.2f}" for figure, value in figures.items()))


if __name__ == "__main__":
    main()
