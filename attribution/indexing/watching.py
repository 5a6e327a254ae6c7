"""What follows a new build: tracing the watched reports to see which candidates are new, and an audit."""

from pathlib import Path

from attribution.core.errors import InputError, first_line
from attribution.core.runner import Runner
from attribution.corpus.report import Report
from attribution.store import database
from attribution.store.build import Build
from attribution.store.database import parquet
from attribution.store.home import Home
from attribution.store.tables.of_builds import WATCHES
from attribution.store.watched import WatchResult, watched_names, watched_report

COMPARED = 20
"""A document is new when it enters this many best candidates."""


def trace_watched(build: Build, previous_documents: Path | None, runner: Runner) -> list[WatchResult]:
    home, build_id = build.home, build.manifest.build_id
    results = []
    for name in watched_names(home):
        try:
            results.append(_trace(home, name, previous_documents, runner))
        except Exception as error:  # The build is published, and the other reports still deserve their turn.
            results.append(WatchResult(name=name, build_id=build_id, error=_reason(error)))
    if results:
        database.write_table(WATCHES, [result.model_dump() for result in results], home.builds / build_id)
    return results


def audit_after_build(prompts: str, home: Home, runner: Runner) -> str:
    """Returns a notice of how it went."""
    from attribution.commands.audit import audit

    try:
        result = audit(prompts, trace=True, home=home.path, runner=runner)
    except Exception as error:  # The build is published all the same.
        return f"The audit failed. {_reason(error)}"
    return f"The audit drafted and traced {len(result.drafts)} reports: {result.page}"


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else first_line(error)


def _trace(home: Home, name: str, previous_documents: Path | None, runner: Runner) -> WatchResult:
    from attribution.commands.trace import trace

    report = watched_report(home, name)
    earlier = _last_run(home, report)
    run = trace(report, home=home.path, top=COMPARED, runner=runner)
    # With no run to compare, what is new is what the corpus has just gained.
    keys = [candidate.content_hash for candidate in run.candidates]
    known = _best_of(home, earlier) if earlier else _among(previous_documents, keys)
    return WatchResult(
        name=name,
        build_id=run.build_id,
        run_id=run.run_id,
        previous_run_id=earlier,
        new_doc_ids=[candidate.doc_id for candidate in run.candidates if candidate.content_hash not in known],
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
    with database.connect() as connection:
        held = f"SELECT content_hash FROM {parquet(documents)} WHERE content_hash IN ?"
        return {key for (key,) in connection.execute(held, [keys]).fetchall()}
