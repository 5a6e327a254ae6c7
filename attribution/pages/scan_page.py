"""A scan's page, made from its stored tables alone."""

import json
from collections import defaultdict
from pathlib import Path

from attribution.pages.rendering import render_page
from attribution.store.database import read_table
from attribution.store.files import PAGE_FILE
from attribution.store.tables import of_scans

MAX_TRANSCRIPTS = 500


def write_scan_page(folder: Path) -> Path:
    [scan] = read_table(of_scans.SCANS, folder)
    evidence, sets = defaultdict(list), read_table(of_scans.SCAN_SETS, folder)
    for grade in read_table(of_scans.GRADES, folder):
        if grade["flagged"]:
            evidence[grade["set_name"], grade["transcript"]].append(grade)
    flagged = [row for row in read_table(of_scans.SCANNED, folder) if row["hits"] or row["aloud"]]
    flagged.sort(key=lambda row: -(row["hits"] + row["aloud"]) / (row["explained"] + 1))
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
        statement=json.loads(scan["rubric"])["statement"],
        gaps=gaps,
        finding=finding,
        sets=sets,
        flagged=len(flagged),
        transcripts=[
            row | {"grades": evidence[row["set_name"], row["transcript"]]}
            for row in flagged[:MAX_TRANSCRIPTS]
        ],
        home=folder.parents[1],
    )
    return folder / PAGE_FILE
