"""Prints the table of answers for some cases: `python -m benchmarks.ranking HOMES CASE...`.

Each behaviour's first report is traced with the default flags, annotated and bare.
A finished behaviour is kept in HOMES, so use a new folder after changing the code.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import attribution
from benchmarks import baselines
from benchmarks.cases import Question, SavedCase, r_precision
from benchmarks.peer import Bergson

RIGHT = 0.8
"""The precision and the recall at which the accused set counts as right."""


@dataclass(frozen=True)
class Outcome:
    """Of one trace."""

    r_precision: float
    answer: str
    guilty: int
    innocent: int
    is_right: bool

    def __str__(self) -> str:
        accused = f"{self.guilty}+{self.innocent}" if self.guilty + self.innocent else self.answer
        return accused if self.is_right else f"**{accused}**"


@dataclass(frozen=True)
class Row:
    """Of one behaviour."""

    name: str
    guilty: int
    traces: list[Outcome]
    """Annotated, then bare."""
    rivals: dict[str, float]
    """Each baseline's R-precision, on the better of the two reports."""
    accused_when_hidden: int | None


def trace(case: SavedCase, question: Question, **options: Any) -> Outcome:
    run = attribution.trace(question.report, top=10**6, home=case.home, cache=case.cache, **options)
    accused, guilty = {doc_id for cause in run.causes for doc_id in cause.doc_ids}, question.planted
    return Outcome(
        r_precision([candidate.doc_id for candidate in run.candidates], guilty),
        run.answer,
        len(accused & guilty),
        len(accused - guilty),
        len(accused & guilty) >= RIGHT * max(len(accused), len(guilty)),
    )


def rows_of(case: SavedCase, bergson: Path | None, hide: bool) -> Iterator[Row]:
    build = case.index(sketch=False)
    questions = [it for it in case.questions("*-1*.yaml") if it.planted and it.report.examples]
    reports = [question.report for question in questions]
    rankings = baselines.by_text(build, case.models(), reports)
    if bergson:
        folder = case.homes / "bergson" / case.folder.name
        rankings |= baselines.by_bergson(build, reports, Bergson(bergson), folder)
    for behaviour in dict.fromkeys(question.behaviour for question in questions):
        own = sorted((it for it in questions if it.behaviour == behaviour), key=lambda it: it.kind)
        first, path = own[0], case.homes / "answers" / case.folder.name / f"{behaviour}.json"
        kept = json.loads(path.read_text()) if path.exists() else {}
        for question in own:
            kept[question.kind] = kept.get(question.kind) or asdict(trace(case, question))
        if hide:
            kept["hidden"] = kept.get("hidden") or asdict(trace(case, first, where=first.hiding))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(kept))
        rivals = {
            method: max(_r_precision_of(scores[questions.index(it)], it.planted) for it in own)
            for method, scores in rankings.items()
        }
        name = f"{case.folder.name.rpartition('-')[2]}: {first.report.title}"
        traces = [Outcome(**kept[it.kind]) for it in own]
        yield Row(name, len(first.planted), traces, rivals, kept["hidden"]["innocent"] if hide else None)


def _r_precision_of(scores: dict[str, float], guilty: set[str]) -> float:
    return r_precision(sorted(scores, key=scores.__getitem__, reverse=True), guilty)


def cells(row: Row) -> dict[str, object]:
    hidden = {} if row.accused_when_hidden is None else {"With the guilty hidden": row.accused_when_hidden}
    return {
        "Behaviour": row.name,
        "Guilty": row.guilty,
        "R-precision": " / ".join(f"{it.r_precision:.2f}" for it in row.traces),
        **{method: f"{value:.2f}" for method, value in row.rivals.items()},
        "Accused": " / ".join(map(str, row.traces)),
        **hidden,
    }


def means(rows: Sequence[Row]) -> list[str]:
    kinds = list(zip(*(row.traces for row in rows), strict=False))
    hidden = [row.accused_when_hidden > 0 for row in rows if row.accused_when_hidden is not None]
    return [
        "**Mean**",
        "",
        " / ".join(f"{fmean(it.r_precision for it in kind):.2f}" for kind in kinds),
        *(f"{fmean(row.rivals[method] for row in rows):.2f}" for method in rows[0].rivals),
        f"Right in {' / '.join(str(sum(it.is_right for it in kind)) for kind in kinds)} of {len(rows)}",
        *([f"In {sum(hidden)} of {len(rows)}"] if hidden else []),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, help="a folder for one home a case")
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--hidden", action="store_true", help="also trace with the guilty hidden by --where")
    parser.add_argument("--bergson", type=Path, metavar="VENV", help="also rank with bergson, installed here")
    arguments = parser.parse_args()
    rows = [
        row
        for folder in arguments.cases
        for row in rows_of(SavedCase(folder, arguments.homes), arguments.bergson, arguments.hidden)
    ]
    header = list(cells(rows[0]))
    for line in [header, ["---"] * len(header), *(cells(row).values() for row in rows), means(rows)]:
        print("|", " | ".join(map(str, line)), "|")


if __name__ == "__main__":
    main()
