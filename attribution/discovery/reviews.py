"""People's verdicts on grades and on accused documents. None is ever changed or removed."""

from typing import Any, Literal

from attribution.core.errors import InputError
from attribution.core.frozen import Frozen
from attribution.core.intervals import Estimate
from attribution.store import database
from attribution.store.home import Home
from attribution.store.stored_run import LATEST, StoredRun
from attribution.store.tables import of_runs

Verdict = Literal["confirm", "reject"]
TRACE = "trace"
"""Stands as the grader of an accusation."""


class Agreement(Frozen):
    grader: str
    rubric_version: str | None
    reviews: int
    """Each reviewer's latest on each item."""
    agreement: Estimate
    kappa: float | None
    """Cohen's. None until both answers have been given."""


def cohens_kappa(flags: list[bool], confirmed: list[bool]) -> float | None:
    by_grader = sum(flags) / len(flags)
    by_people = sum(flag == agrees for flag, agrees in zip(flags, confirmed, strict=True)) / len(flags)
    chance = by_grader * by_people + (1 - by_grader) * (1 - by_people)
    return (sum(confirmed) / len(flags) - chance) / (1 - chance) if 0 < by_grader < 1 else None


def find_grade(home: Home, item: str) -> dict[str, Any] | None:
    columns = "grade_id, grader, rubric_version, coalesce(flagged, false) AS flagged"
    return next(
        iter(database.query(home.path, f"SELECT {columns} FROM grades WHERE grade_id = ?", [item])), None
    )


def find_candidate(home: Home, item: str, run: str | None) -> dict[str, Any]:
    """Only an accusation has a grader to agree with. Another candidate is simply called guilty or not."""
    if run or database.query(home.path, "FROM runs LIMIT 1"):
        stored = StoredRun.named(run or LATEST, home.path)
        for row in stored.rows(of_runs.CANDIDATES):
            if row["doc_id"] == item:
                accusation = {"grader": TRACE, "flagged": True} if row["cause"] else {}
                return {"run_id": stored.run_id, "doc_id": item} | accusation
    raise InputError(
        f"{item} is neither a grade nor a candidate of run {run or LATEST}. "
        "Give a grade_id from the table `grades`, or a doc_id with its --run."
    )
