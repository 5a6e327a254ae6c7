"""`agreement`: how often reviewers confirmed each grader."""

from attribution.core import intervals
from attribution.discovery.reviews import Agreement, cohens_kappa
from attribution.store import database
from attribution.store.home import Home, HomeLike


def agreement(*, home: HomeLike = None) -> list[Agreement]:
    """Returns how often reviewers confirmed each grader, with Cohen's kappa, for each version of a rubric."""
    rows = database.query(
        Home.at(home).open().path,
        """SELECT grader, rubric_version, list(flagged) AS flags, list(verdict = 'confirm') AS confirmed
        FROM (FROM reviews WHERE grader IS NOT NULL QUALIFY row_number() OVER (
            PARTITION BY reviewer, grade_id, run_id, doc_id ORDER BY created_at DESC) = 1)
        GROUP BY ALL ORDER BY ALL""",
    )
    return [
        Agreement(
            grader=row["grader"],
            rubric_version=row["rubric_version"],
            reviews=len(row["flags"]),
            agreement=intervals.share(sum(row["confirmed"]), len(row["flags"])),
            kappa=cohens_kappa(row["flags"], row["confirmed"]),
        )
        for row in rows
    ]
