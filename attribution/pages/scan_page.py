"""A scan's page, made from its stored tables alone."""

import json
from collections import defaultdict
from pathlib import Path

from attribution.core.files import PAGE_FILE
from attribution.discovery.scans.rubrics import LANGUAGE
from attribution.pages.rendering import render_page
from attribution.store.database import query, read_table
from attribution.store.tables import of_scans

MAX_TRANSCRIPTS = 500
"""Of the flagged, and of the others."""


def write_scan_page(folder: Path) -> Path:
    [scan] = read_table(of_scans.SCANS, folder)
    evidence, sets = defaultdict(list), read_table(of_scans.SCAN_SETS, folder)
    latest = query(folder.parents[1], "FROM reviews WHERE grade_id IS NOT NULL ORDER BY created_at")
    reviews = {review["grade_id"]: review for review in latest}
    for grade in read_table(of_scans.GRADES, folder):
        review = reviews.get(grade["grade_id"])
        if grade["flagged"] or review or grade["channel"] == "reply":
            evidence[grade["set_name"], grade["transcript"]].append(grade | {"review": review})
    verdicts = [it["review"]["verdict"] for grades in evidence.values() for it in grades if it["review"]]
    scanned = read_table(of_scans.SCANNED, folder)
    scanned.sort(key=lambda row: -(row["hits"] + row["aloud"]) / (row["explained"] + 1))
    flagged = [row for row in scanned if row["hits"] or row["aloud"]]
    shown = flagged[:MAX_TRANSCRIPTS] + scanned[len(flagged) :][:MAX_TRANSCRIPTS]
    gaps, finding = json.loads(scan["gaps"]), scan["finding"]
    if gaps and "evidence" not in gaps[0]:  # Stored without a test, so its verdict is not repeated.
        shares = ", ".join(f"{row['flagged']:.0%} of {row['set_name']}" for row in sets)
        finding = f"Flagged: {shares}. Scan again to test the gap."
    render_page(
        "scan.html",
        folder / PAGE_FILE,
        scripts=["search.js"],
        title=f"Scan for {scan['theme']}",
        scan=scan,
        statement=json.loads(scan["rubric"])["statement"].replace(LANGUAGE, "that of the user's message"),
        gaps=gaps,
        finding=finding,
        sets=sets,
        scanned=len(scanned),
        rejected=verdicts.count("reject"),
        transcripts=[row | {"grades": evidence[row["set_name"], row["transcript"]]} for row in shown],
        home=folder.parents[1],
    )
    return folder / PAGE_FILE
