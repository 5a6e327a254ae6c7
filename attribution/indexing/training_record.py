"""Which documents the model was trained on: those that were there when its weights were first indexed."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from attribution.core.errors import InputError, first_line
from attribution.store import database
from attribution.store.database import parquet, quoted
from attribution.store.home import Home
from attribution.store.manifest import DOCUMENTS_FILE, TRAINED_FILE, IndexSettings, Manifest, kept_manifests

CHANGES_CONTENT = {"columns", "encoding", "text_unit"}
"""The reading options that turn the same records into other documents."""
READER_VERSION = 2
"""Raise this whenever a change to the reader turns the same record into a different document."""
SPEAKERS = r"(?m)^((system|user|assistant|tool): |\[(chosen|rejected)\]$)"
SAME_RECORD = (
    "doc_id",
    "(file, record)",
    rf"regexp_replace(split_part(text, '[rejected]', 1), '{SPEAKERS}|\s', '', 'g')",
)
"""Any of these suggests that two documents were read from one record."""
COMPARED_WORDS = 2000


def write_record(
    home: Home, settings: IndexSettings, tuned: str, as_read: Path, folder: Path
) -> Manifest | None:
    """Writes the trained-on hashes, copied from the last build with these weights. Returns that build.

    With no such build, every document counts as trained on, and the result is None.
    """
    reader, continued = f"{READER_VERSION} {settings.reading.trainer}", None
    with database.connect(folder / "spill") as connection:
        trained = [f"SELECT content_hash FROM {parquet(as_read)}"]
        for earlier in _with_same_weights(home, settings, tuned):
            if record := earlier.intact_file(home, TRAINED_FILE):
                shared = (
                    f"SELECT 1 FROM {parquet(as_read)} JOIN {parquet(record)} USING (content_hash) LIMIT 1"
                )
                # Different files that share no document correct a wrong corpus, so the record restarts.
                if set(earlier.settings.corpora) & set(settings.corpora) or connection.sql(shared).fetchall():
                    trained, continued = [f"SELECT content_hash FROM {parquet(record)}"], earlier
                    if (pq.read_metadata(record).metadata or {}).get(b"reader") != reader.encode():
                        trained += _read_anew(home, earlier, record, as_read)
                break
        connection.execute(
            f"""COPY (SELECT DISTINCT content_hash FROM ({" UNION ALL ".join(trained)}))
            TO {quoted(folder / TRAINED_FILE)}
            (FORMAT parquet, COMPRESSION zstd, KV_METADATA {{reader: {quoted(reader)}}})"""
        )
    return continued


def _read_anew(home: Home, earlier: Manifest, record: Path, as_read: Path) -> list[str]:
    """Queries for the documents that are new only because their records are now read in another way.

    Such a document keeps the earlier one's words, in its text or its metadata. An edit seldom does.
    """
    if not (documents := earlier.intact_file(home, DOCUMENTS_FILE)):
        return []
    now = f"(FROM {parquet(as_read)} now ANTI JOIN {parquet(documents)} USING (content_hash))"
    words = rf"regexp_extract_all(regexp_replace(text, {quoted(SPEAKERS)}, '', 'g'), '[\pL\pN]+')"
    queries = [
        f"""SELECT content_hash
        FROM (SELECT content_hash, {key} AS key, text || metadata AS held FROM {now})
        JOIN (
            SELECT DISTINCT {key} AS key, {words}[:{COMPARED_WORDS}] AS words
            FROM {parquet(documents)} before SEMI JOIN {parquet(record)} USING (content_hash)
        ) USING (key)
        WHERE list_bool_and([contains(held, word) FOR word IN words]) IS NOT false"""
        for key in SAME_RECORD
    ]
    if (skipped := documents.with_name("skipped.parquet")).exists():
        queries.append(f"SELECT content_hash FROM {now} SEMI JOIN {parquet(skipped)} USING (file, record)")
    return queries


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
    """The builds with these weights and reading options: the current one first, then the newest."""
    reading, current = settings.reading.model_dump(include=CHANGES_CONTENT), home.current_build_id()
    alike = [
        manifest
        for manifest in kept_manifests(home)
        if manifest.tuned == tuned
        and manifest.settings.reading.model_dump(include=CHANGES_CONTENT) == reading
    ]
    return sorted(alike, key=lambda manifest: manifest.build_id != current)
