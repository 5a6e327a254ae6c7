"""`review`: storing a person's verdict on a grade or an accused document."""

from typing import Any

from attribution.core.errors import InputError
from attribution.core.files import new_folder, new_id, now
from attribution.discovery.reviews import Verdict, find_candidate, find_grade
from attribution.pages.run_page import write_page
from attribution.pages.scan_page import write_scan_page
from attribution.store import database
from attribution.store.home import Home, HomeLike
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_scans import REVIEWS


def review(
    item: str,
    verdict: Verdict,
    *,
    reviewer: str,
    run: str | None = None,
    note: str = "",
    home: HomeLike = None,
) -> str:
    """Stores a person's verdict on a scan's grade, or on one of a run's candidates.

    `clean` and `verify` spare a rejected document, and count a confirmed one among the accused.

    Args:
        item: The grade's or the document's id.
        verdict: "confirm" or "reject".
        run: The run that has the document as a candidate. The default is the latest.

    Returns:
        The review's id.
    """
    if verdict not in ("confirm", "reject") or not reviewer.strip():
        raise InputError("A review needs --confirm or --reject, and your name as --by.")
    place, review_id = Home.at(home).open(), new_id()
    subject = (None if run else find_grade(place, item)) or find_candidate(place, item, run)
    row = {
        "review_id": review_id,
        "created_at": now(),
        "reviewer": reviewer.strip(),
        "verdict": verdict,
        "note": note,
    }
    with new_folder(place.path / REVIEWS.folder / review_id, scratch_in=place.scratch) as folder:
        database.write_table(REVIEWS, [row | subject], folder)
    _rewrite_pages(place, subject)
    return review_id


def _rewrite_pages(home: Home, subject: dict[str, Any]) -> None:
    """Rewrites the pages that a review affects: a grade's scans, or every run of a document's report."""
    if "run_id" in subject:
        report = StoredRun(home, subject["run_id"]).row["report"]
        for row in database.query(home.path, "SELECT run_id FROM runs WHERE report::VARCHAR = ?", [report]):
            write_page(StoredRun(home, row["run_id"]))
    else:
        scans = "SELECT DISTINCT scan_id FROM grades WHERE grade_id = ?"
        for row in database.query(home.path, scans, [subject["grade_id"]]):
            write_scan_page(home.scans / row["scan_id"])
