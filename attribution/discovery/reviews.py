"""People's verdicts on grades and on accused documents. None is ever changed or removed."""

from typing import Any, Literal

from attribution.core import intervals
from attribution.core.errors import InputError
from attribution.core.intervals import Estimate
from attribution.corpus.document import Frozen
from attribution.store import database
from attribution.store.files import new_folder, new_id, now
from attribution.store.home import Home, HomeLike
from attribution.store.tables import of_runs
from attribution.store.tables.of_scans import REVIEWS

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


def review(
    item: str,
    verdict: Verdict,
    *,
    reviewer: str,
    run: str | None = None,
    note: str = "",
    home: HomeLike = None,
) -> str:
    """`item` is a grade's id, or that of a document which `run` accuses. Returns the review's id."""
    if verdict not in ("confirm", "reject") or not reviewer.strip():
        raise InputError("A review needs --confirm or --reject, and your name as --by.")
    place, review_id = Home.at(home).open(), new_id()
    subject = (None if run else _grade(place, item)) or _accused(place, item, run)
    row = {
        "review_id": review_id,
        "created_at": now(),
        "reviewer": reviewer.strip(),
        "verdict": verdict,
        "note": note,
    }
    with new_folder(place.path / REVIEWS.folder / review_id, scratch_in=place.scratch) as folder:
        database.write_table(REVIEWS, [row | subject], folder)
    return review_id


def agreement(*, home: HomeLike = None) -> list[Agreement]:
    """How often reviewers confirmed each grader, under each version of a rubric."""
    rows = database.query(
        Home.at(home).open().path,
        """SELECT grader, rubric_version, list(flagged) AS flags, list(verdict = 'confirm') AS confirmed
        FROM (FROM reviews QUALIFY row_number() OVER (
            PARTITION BY reviewer, grade_id, run_id, doc_id ORDER BY created_at DESC) = 1)
        GROUP BY ALL ORDER BY ALL""",
    )
    return [
        Agreement(
            grader=row["grader"],
            rubric_version=row["rubric_version"],
            reviews=len(row["flags"]),
            agreement=intervals.share(sum(row["confirmed"]), len(row["flags"])),
            kappa=_kappa(row["flags"], row["confirmed"]),
        )
        for row in rows
    ]


def _kappa(flags: list[bool], confirmed: list[bool]) -> float | None:
    by_grader = sum(flags) / len(flags)
    by_people = sum(flag == agrees for flag, agrees in zip(flags, confirmed, strict=True)) / len(flags)
    chance = by_grader * by_people + (1 - by_grader) * (1 - by_people)
    return (sum(confirmed) / len(flags) - chance) / (1 - chance) if 0 < by_grader < 1 else None


def _grade(home: Home, item: str) -> dict[str, Any] | None:
    columns = "grade_id, grader, rubric_version, coalesce(flagged, false) AS flagged"
    return next(
        iter(database.query(home.path, f"SELECT {columns} FROM grades WHERE grade_id = ?", [item])), None
    )


def _accused(home: Home, item: str, run: str | None) -> dict[str, Any]:
    from attribution.store.stored_run import LATEST, StoredRun

    if run or database.query(home.path, "FROM runs LIMIT 1"):
        stored = StoredRun.named(run or LATEST, home.path)
        if any(item in cause["doc_ids"] for cause in stored.rows(of_runs.CAUSES)):
            return {"run_id": stored.run_id, "doc_id": item, "grader": TRACE, "flagged": True}
    raise InputError(
        f"{item} is neither a grade nor a document that run {run or LATEST} accuses. "
        "Give a grade_id from the table `grades`, or a doc_id with its --run."
    )
