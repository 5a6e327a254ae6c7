"""A scan's page, made from its stored tables alone."""

import json
from collections import defaultdict
from pathlib import Path

from attribution.pages.rendering import render_page, shortened
from attribution.store.database import read_table
from attribution.store.files import PAGE_FILE
from attribution.store.tables import of_scans

MAX_TRANSCRIPTS = 500
GRADES_SHOWN = 3


def write_scan_page(folder: Path) -> Path:
    [scan] = read_table(of_scans.SCANS, folder)
    evidence = defaultdict(list)
    for grade in read_table(of_scans.GRADES, folder):
        if grade["flagged"] and grade["channel"] == "explanation":
            evidence[grade["set_name"], grade["transcript"]].append(grade)
    flagged = [row for row in read_table(of_scans.SCANNED, folder) if row["hits"] or row["aloud"]]
    flagged.sort(key=lambda row: -row["hits"] / row["explained"])
    render_page(
        "scan.html",
        folder / PAGE_FILE,
        title=f"Scan for {scan['theme']}",
        scan=scan,
        statement=json.loads(scan["rubric"])["statement"],
        gaps=json.loads(scan["gaps"]),
        sets=read_table(of_scans.SCAN_SETS, folder),
        flagged=len(flagged),
        transcripts=[
            row
            | {
                "text": shortened(row["text"]),
                "grades": evidence[row["set_name"], row["transcript"]][:GRADES_SHOWN],
            }
            for row in flagged[:MAX_TRANSCRIPTS]
        ],
        home=folder.parents[1],
    )
    return folder / PAGE_FILE
