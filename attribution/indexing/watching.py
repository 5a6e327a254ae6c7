"""Tracing the watched reports after a build, to see which candidates are new."""

from collections.abc import Callable
from pathlib import Path

from attribution.core.errors import InputError, first_line
from attribution.corpus.report import Report
from attribution.store import database
from attribution.store.build import Build
from attribution.store.database import parquet
from attribution.store.home import Home
from attribution.store.tables.of_builds import WATCHES
from attribution.store.watched import WatchResult, watched_names, watched_report

COMPARED = 20
"""How many of the best candidates are compared between runs. A document that enters them is new."""

Trace = Callable[[Report, int], tuple[str, dict[str, str]]]
"""Traces a report. Returns the run's id, and the content hashes of that many best candidates by `doc_id`."""


def trace_watched(build: Build, previous_documents: Path | None, trace: Trace) -> list[WatchResult]:
    home, build_id = build.home, build.manifest.build_id
    results = []
    for name in watched_names(home):
        try:
            results.append(_trace(home, build_id, name, previous_documents, trace))
        except Exception as error:  # The build is published, and the other reports still deserve their turn.
            results.append(WatchResult(name=name, build_id=build_id, error=failure_reason(error)))
    if results:
        database.write_table(WATCHES, [result.model_dump() for result in results], home.builds / build_id)
    return results


def failure_reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else first_line(error)


def _trace(
    home: Home, build_id: str, name: str, previous_documents: Path | None, trace: Trace
) -> WatchResult:
    report = watched_report(home, name)
    earlier = _last_run(home, report)
    run_id, best = trace(report, COMPARED)
    # With no run to compare, what is new is what the corpus has just gained.
    keys = list(best.values())
    known = _best_of(home, earlier) if earlier else _among(previous_documents, keys)
    return WatchResult(
        name=name,
        build_id=build_id,
        run_id=run_id,
        previous_run_id=earlier,
        new_doc_ids=[doc_id for doc_id, key in best.items() if key not in known],
    )


def _last_run(home: Home, report: Report) -> str | None:
    rows = database.query(
        home.path,
        "SELECT arg_max(run_id, created_at) AS id FROM runs WHERE report::VARCHAR = ? AND condition IS NULL",
        [report.model_dump_json(exclude_defaults=True)],
    )
    return rows[0]["id"]


def _best_of(home: Home, run_id: str) -> set[str]:
    best = "SELECT content_hash FROM candidates WHERE run_id = ? AND rank <= ?"
    return {row["content_hash"] for row in database.query(home.path, best, [run_id, COMPARED])}


def _among(documents: Path | None, keys: list[str]) -> set[str]:
    if not documents:
        return set()
    with database.cursor() as connection:
        held = f"SELECT content_hash FROM {parquet(documents)} WHERE content_hash IN ?"
        return {key for (key,) in connection.execute(held, [keys]).fetchall()}
