"""Copies a command's flow runs into the database of its home's server, where `serve` shows them.

Prefect's API cannot set the time of a state, so the rows are copied in SQLite.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from attribution.core.files import make_private_folder, replacing

DATABASE = "prefect.db"
TABLES = ("flow_run", "flow_run_state", "task_run", "task_run_state", "artifact", "artifact_collection")
BUSY_SECONDS = 60


def keep_runs(private: Path, kept: Path) -> None:
    """Both are servers' folders. Either server may be running."""
    if not (private / DATABASE).exists():
        return
    with closing(sqlite3.connect(private / DATABASE, timeout=BUSY_SECONDS)) as source:
        is_ready = _columns(source, "main", "flow_run")  # A server that is starting has no tables yet.
        if not (is_ready and source.execute("SELECT 1 FROM flow_run").fetchall()):
            return
        make_private_folder(kept)
        with FileLock(kept / "runs.lock"):
            if (kept / DATABASE).exists():
                _merge(source, kept / DATABASE)
            else:
                with replacing(kept / DATABASE) as copy:
                    source.execute("VACUUM INTO ?", [str(copy)])


def _merge(source: sqlite3.Connection, database: Path) -> None:
    source.execute("ATTACH ? AS kept", [str(database)])
    source.execute("BEGIN IMMEDIATE")
    with source:
        _copy(source, "flow", "IGNORE")
        for table in TABLES:
            _copy(source, table, "REPLACE")
        # A flow of the same name was perhaps there already, under another id.
        source.execute(
            "UPDATE kept.flow_run SET flow_id = "
            "(SELECT own.id FROM kept.flow own JOIN main.flow new USING (name) WHERE new.id = flow_id) "
            "WHERE id IN (SELECT id FROM main.flow_run)"
        )


def _copy(source: sqlite3.Connection, table: str, on_conflict: str) -> None:
    """The columns that both have: the home's database is migrated only when it is next served."""
    shared = _columns(source, "main", table) & _columns(source, "kept", table)
    names = ", ".join(f'"{name}"' for name in shared)
    source.execute(f"INSERT OR {on_conflict} INTO kept.{table} ({names}) SELECT {names} FROM main.{table}")


def _columns(connection: sqlite3.Connection, schema: str, table: str) -> set[str]:
    return {
        name for [name] in connection.execute("SELECT name FROM pragma_table_info(?, ?)", [table, schema])
    }
