"""Which documents the model was trained on: those that were there when its weights were first indexed."""

from pathlib import Path

import duckdb

from attribution.core.errors import InputError, first_line
from attribution.store import database
from attribution.store.database import parquet, quoted
from attribution.store.home import Home
from attribution.store.manifest import TRAINED_FILE, IndexSettings, Manifest, kept_manifests

CHANGES_CONTENT = {"columns", "encoding", "text_unit"}
"""The reading options that turn the same records into other documents."""


def write_record(home: Home, settings: IndexSettings, tuned: str, as_read: Path, folder: Path) -> None:
    """Carries on the record of the last build with these weights, or starts one with every document."""
    with database.connect(folder / "spill") as connection:
        source = as_read
        for earlier in _with_same_weights(home, settings, tuned):
            if record := earlier.intact_file(home, TRAINED_FILE):
                shared = (
                    f"SELECT 1 FROM {parquet(as_read)} JOIN {parquet(record)} USING (content_hash) LIMIT 1"
                )
                # Other files with nothing in common are a correction, not new arrivals.
                if set(earlier.settings.corpora) & set(settings.corpora) or connection.sql(shared).fetchall():
                    source = record
                break
        connection.execute(
            f"""COPY (SELECT DISTINCT content_hash FROM {parquet(source)})
            TO {quoted(folder / TRAINED_FILE)} (FORMAT parquet, COMPRESSION zstd)"""
        )


def marked(
    connection: duckdb.DuckDBPyConnection, documents: str, folder: Path, condition: str | None
) -> duckdb.DuckDBPyRelation:
    """Adds `trained_on`: by the user's condition, else the document's own field, else the record."""
    table = connection.sql(
        f"""SELECT *, coalesce(
            try_cast(metadata->>'trained_on' AS BOOLEAN),
            content_hash IN (FROM {parquet(folder / TRAINED_FILE)})
        ) AS trained_on FROM ({documents})"""
    )
    if not condition:
        return table
    try:
        table = table.set_alias("documents")
        table.filter(condition).count("*").fetchall()
        return table.project(f"* REPLACE (coalesce(({condition})::BOOLEAN, false) AS trained_on)")
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        raise InputError(
            f"--trained-where {condition}: {first_line(error)}. "
            "Give a condition on the table `documents`, such as \"source != 'incoming'\", or 'auto'."
        ) from error


def _with_same_weights(home: Home, settings: IndexSettings, tuned: str) -> list[Manifest]:
    """The current build first, then the newest."""
    reading, current = settings.reading.model_dump(include=CHANGES_CONTENT), home.current_build_id()
    alike = [
        manifest
        for manifest in kept_manifests(home)
        if manifest.tuned == tuned
        and manifest.settings.reading.model_dump(include=CHANGES_CONTENT) == reading
    ]
    return sorted(alike, key=lambda manifest: manifest.build_id != current)
