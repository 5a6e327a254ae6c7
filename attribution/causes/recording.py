"""Writing a run's folder: its tables and its report."""

import json
from typing import Any

from attribution.causes.replay.results import Replay
from attribution.causes.results import Run
from attribution.core.files import new_folder, now
from attribution.core.frozen import Frozen
from attribution.corpus.report import Report
from attribution.store import database
from attribution.store.stored_run import REPORT_FILE, StoredRun
from attribution.store.tables import Table, of_runs

Rows = list[dict[str, Any]]


def record_run(
    place: StoredRun, run: Run, report: Report, origin: dict[str, Any], extra: dict[Table, Rows]
) -> None:
    """Writes the run's folder. `origin` holds the columns of `runs` that are needed to reproduce it."""
    written = report.model_dump_json(exclude_defaults=True)
    row = run.model_dump(include=set(of_runs.RUNS.column_names)) | origin
    row["trigger"] = run.trigger and run.trigger.model_dump_json()
    contents = extra | {
        of_runs.RUNS: [row | {"created_at": now(), "report": written}],
        of_runs.CHECKS: [_row(run.check, "checkpoints", "faults")],
        of_runs.EXPLANATIONS: [_row(explanation) for explanation in run.explanations],
        of_runs.THEMES: [
            _row(theme, "triggers") | {"rank": rank} for rank, theme in enumerate(run.themes, 1)
        ],
        of_runs.CANDIDATES: [_row(candidate, "signals", "tools") for candidate in run.candidates],
        of_runs.CAUSES: [_row(cause, "metadata") for cause in run.causes],
        of_runs.RELATED: [_row(group) for group in run.related],
        of_runs.REPLAYS: _arms(run.replay) if run.replay else [],
        of_runs.INFLUENCES: [_row(influence) for influence in run.influences],
    }
    with new_folder(place.folder, scratch_in=place.home.scratch) as folder:
        (folder / REPORT_FILE).write_text(written, "utf-8")
        for table, rows in contents.items():
            database.write_table(table, [row | {"run_id": run.run_id} for row in rows], folder)


def _arms(replay: Replay) -> Rows:
    return [_row(arm) | replay.model_dump(exclude={"arms"}) for arm in replay.arms]


def _row(value: Frozen, *as_json: str) -> dict[str, Any]:
    row = value.model_dump()
    return row | {name: json.dumps(row[name], ensure_ascii=False) for name in as_json}
