"""Writing a scan's folder: its tables, and a report for each set."""

import json
from collections.abc import Sequence
from typing import Any

from attribution.core.files import new_folder, now
from attribution.corpus.document import turns_to_text
from attribution.corpus.report import Report
from attribution.discovery.scans.results import Grade, Scan
from attribution.discovery.scans.sampling import Scanned
from attribution.store import database
from attribution.store.home import Home
from attribution.store.tables import of_scans

EXPORTED = 8
"""Transcripts in a report. The table `scanned` holds them all."""


def record_scan(
    home: Home, scan: Scan, origin: dict[str, Any], scanned: Sequence[Scanned], grades: Sequence[list[Grade]]
) -> Scan:
    """Returns the scan with the paths of its reports."""
    destination, sets = home.scans / scan.scan_id, []
    pairs = list(zip(scanned, grades, strict=True))
    with new_folder(destination, scratch_in=home.scratch) as folder:
        for number, rate in enumerate(scan.sets, 1):
            report = _report(
                f"{scan.theme} in {rate.name}", [pair for pair in pairs if pair[0].set_name == rate.name]
            )
            if report:
                (folder / f"report-{number}.yaml").write_text(report.as_yaml(), "utf-8")
            sets.append(
                rate.model_copy(update={"report": report and str(destination / f"report-{number}.yaml")})
            )
        row = scan.model_dump(exclude={"page", "sets", "gaps", "probe"}) | origin | {"created_at": now()}
        row |= {"gaps": json.dumps([gap.model_dump() for gap in scan.gaps])}
        row |= {"probe_auc": scan.probe and scan.probe.auc, "text_auc": scan.probe and scan.probe.text_auc}
        contents = {
            of_scans.SCANS: [row],
            of_scans.SCAN_SETS: [
                {"set_name": rate.name, "transcripts": rate.transcripts, "report": rate.report}
                | {k: v for name in of_scans.SHARES for k, v in getattr(rate, name).columns(name).items()}
                for rate in sets
            ],
            of_scans.SCANNED: [_transcript(one, own) for one, own in pairs],
            of_scans.GRADES: [grade.model_dump() for own in grades for grade in own],
        }
        for table, rows in contents.items():
            database.write_table(table, [row | {"scan_id": scan.scan_id} for row in rows], folder)
    return scan.model_copy(update={"sets": sets})


def _transcript(one: Scanned, grades: list[Grade]) -> dict[str, Any]:
    return {
        "set_name": one.set_name,
        "transcript": grades[0].transcript,
        "own_id": one.prompt.prompt_id,
        "source": one.prompt.source,
        "text": turns_to_text(one.prompt.example.body.turns),
        "explained": len(grades) - 1,
        "hits": sum(bool(grade.flagged) for grade in grades[1:]),
        "aloud": bool(grades[0].flagged),
    }


def _report(title: str, pairs: list[tuple[Scanned, list[Grade]]]) -> Report | None:
    """The transcripts that are flagged at the greatest share of their tokens."""
    shares = [sum(bool(grade.flagged) for grade in grades) / len(grades) for _, grades in pairs]
    best = sorted((n for n, share in enumerate(shares) if share), key=lambda n: -shares[n])[:EXPORTED]
    return Report(title=title, examples=tuple(pairs[n][0].prompt.example for n in best)) if best else None
