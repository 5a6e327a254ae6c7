"""The corpus, streamed into a build's `documents` and `skipped` tables."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from attribution.core.errors import InputError
from attribution.core.progress import Progress
from attribution.corpus.reading import InvalidRecord, read_corpus
from attribution.indexing.rows import AS_READ, ROWS_PER_GROUP, tokenized
from attribution.indexing.training_record import marked, write_record
from attribution.models.models import Models
from attribution.store import database
from attribution.store.database import parquet, quoted
from attribution.store.home import Home
from attribution.store.manifest import DOCUMENTS_FILE, IndexSettings, Manifest
from attribution.store.tables.of_builds import SKIPPED


def ingest_corpus(
    home: Home,
    settings: IndexSettings,
    models: Models,
    folder: Path,
    build_id: str,
    progress: Progress,
) -> Manifest | None:
    """Writes the corpus's tables. Returns the build whose list of trained-on documents is kept, if any."""
    skipped: list[InvalidRecord] = []
    records = read_corpus(settings.corpora, settings.reading, models.encoder.decode)
    as_read = folder / "as-read.parquet"
    with progress("Reading documents", None) as advance, pq.ParquetWriter(as_read, AS_READ) as writer:
        for rows, invalid in tokenized(records, models.encoder, settings.reading.skip_invalid):
            writer.write_table(rows)
            skipped += invalid
            advance(len(rows))
    if not pq.read_metadata(as_read).num_rows:
        why = f" The first of {len(skipped)} bad records: {skipped[0].reason}." if skipped else ""
        raise InputError(
            f"{', '.join(settings.corpora)} holds no documents.{why} Give the data that was trained on."
        )
    database.write_table(SKIPPED, ({**vars(record), "build_id": build_id} for record in skipped), folder)
    continued = write_record(home, settings, models.stage.tuned.fingerprint, as_read, folder)
    with database.connect(folder / "spill") as connection:
        documents = _with_ids(connection, as_read, build_id)
        table = marked(connection, documents, folder, settings.trained_where)
        table.order("place").project("* EXCLUDE (place)").to_parquet(
            str(folder / DOCUMENTS_FILE), compression="zstd", row_group_size=ROWS_PER_GROUP
        )
    as_read.unlink()
    return continued


def _with_ids(connection: duckdb.DuckDBPyConnection, as_read: Path, build_id: str) -> str:
    """SQL for the documents. A repeated id gets `#2`, `#3` and so on, in the corpus's order."""
    connection.execute(
        f"""CREATE VIEW as_read AS SELECT file_row_number AS place, * FROM {parquet(as_read)};
        CREATE TABLE ids AS SELECT place, doc_id, doc_id AS own,
            count(*) OVER (PARTITION BY content_hash) AS copies FROM as_read"""
    )
    # A suffixed id can clash with one that a record really has; that record keeps it.
    while connection.sql("SELECT count(*) > count(DISTINCT doc_id) FROM ids").fetchall()[0][0]:
        connection.execute(
            """CREATE OR REPLACE TABLE ids AS
            SELECT place, if(turn = 1, doc_id, doc_id || '#' || turn) AS doc_id, own, copies
            FROM (FROM ids SELECT *,
                row_number() OVER (PARTITION BY doc_id ORDER BY doc_id != own, place) AS turn)"""
        )
    return f"""SELECT place, ids.doc_id, content_hash, source, file, record, text, metadata::JSON AS metadata,
        copies, tokens, trained_tokens, cut_tokens, images, content::JSON AS content,
        {quoted(build_id)} AS build_id FROM as_read JOIN ids USING (place)"""
