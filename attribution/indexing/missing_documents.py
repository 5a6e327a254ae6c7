"""Documents that the model was trained on, and that the corpus no longer holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb

from attribution.core.errors import InputError
from attribution.store import database
from attribution.store.database import parquet
from attribution.store.home import Home
from attribution.store.manifest import DOCUMENTS_FILE, MISSING_FILE, IndexSettings, Manifest

FEW_EDITS = 5
"""A file with more edits than this, to most of its documents, counts as overwritten."""
NAMED_FILES = 3
HOW_TO_SHRINK = (
    "If that is meant, run `attribution index --allow-shrink`; "
    "`attribution index --always-allow-shrink` lets every later rebuild do so too."
)
PLACE = "doc_id, content_hash, source, file, record"


@dataclass(frozen=True)
class Gone:
    doc_id: str
    file: str


def describe_gone(documents: Sequence[Gone]) -> str:
    """Names the files that lost the most, each with a count and an example."""
    counts, first = Counter(it.file for it in documents), {it.file: it.doc_id for it in reversed(documents)}
    named = [f"{n:,} of {file}, such as {first[file]}" for file, n in counts.most_common(NAMED_FILES)]
    others = [f"more in {len(counts) - NAMED_FILES:,} other files"] * (len(counts) > NAMED_FILES)
    return "; ".join([*named, *others])


def compare(connection: duckdb.DuckDBPyConnection) -> list[Gone]:
    """Returns the trained-on documents in the view `before` that `now` has lost, rather than edited.

    Leaves the table `gone`: every trained-on document whose content is absent, with whether it was `edited`.
    An edit is new content under the same id, or in the same place if the record has no id.
    """
    connection.execute(
        f"""CREATE TEMP TABLE gone AS
        WITH absent AS (SELECT {PLACE} FROM before ANTI JOIN now USING (content_hash) WHERE trained_on),
        fresh AS (SELECT doc_id, file, record, trained_on FROM now ANTI JOIN before USING (content_hash)),
        edits AS (
            SELECT doc_id, fresh.trained_on FROM absent JOIN fresh USING (doc_id)
            UNION ALL
            SELECT absent.doc_id, fresh.trained_on FROM absent JOIN fresh USING (file, record)
            WHERE starts_with(absent.doc_id, content_hash[:16])
        )
        SELECT *, doc_id IN (SELECT doc_id FROM edits) AS edited FROM absent
        -- Where the new content counts as trained on, it stands for the old.
        WHERE doc_id NOT IN (SELECT doc_id FROM edits WHERE trained_on)"""
    )
    lost = f"""SELECT doc_id, file FROM gone
        JOIN (SELECT file, count_if(trained_on) AS held FROM before GROUP BY file) USING (file)
        QUALIFY NOT edited OR count(*) OVER (PARTITION BY file) > greatest(held / 2, {FEW_EDITS})
        ORDER BY file, record"""
    return [Gone(*row) for row in connection.sql(lost).fetchall()]


def record_missing(
    home: Home, settings: IndexSettings, earlier: Manifest | None, folder: Path, may_shrink: bool
) -> int:
    """Lists the trained-on documents that a new build lacks, without their text, and returns their number.

    `earlier` is the build whose trained-on list is kept. New losses are refused unless `may_shrink`.
    """
    documents = earlier and earlier.intact_file(home, DOCUMENTS_FILE)
    if not (earlier and documents) or _chooses_other_rows(settings, earlier.settings):
        return 0
    with database.connect(folder / "spill") as connection:
        connection.execute(f"CREATE VIEW now AS FROM {parquet(folder / DOCUMENTS_FILE)}")
        _as_trained(connection, f"FROM {parquet(documents)}", settings).create_view("before")
        if (lost := compare(connection)) and not may_shrink:
            raise InputError(
                f"The corpus has lost documents that the model was trained on ({len(lost):,} in all): "
                f"{describe_gone(lost)}. Build {home.current_build_id()} stays in use. "
                f"Restore them. {HOW_TO_SHRINK}"
            )
        if listed := earlier.intact_file(home, MISSING_FILE):
            columns = f"(FROM {parquet(documents)} LIMIT 0) UNION ALL BY NAME"
            rows = f"{columns} SELECT *, true AS trained_on FROM {parquet(listed)}"
            _as_trained(connection, rows, settings).create_view("listed")
            connection.execute(
                f"""INSERT INTO gone SELECT {PLACE}, edited FROM listed
                ANTI JOIN now USING (content_hash)
                WHERE trained_on AND NOT (edited AND EXISTS (
                    FROM now WHERE now.trained_on AND now.doc_id = listed.doc_id
                    UNION ALL
                    FROM now WHERE now.trained_on AND now.file = listed.file AND now.record = listed.record
                        AND starts_with(listed.doc_id, listed.content_hash[:16])
                ))"""
            )
        gone = connection.table("gone")
        if count := len(gone):
            gone.to_parquet(str(folder / MISSING_FILE), compression="zstd")
        return count


def _chooses_other_rows(now: IndexSettings, before: IndexSettings) -> bool:
    """Whether the split or subset changed, which says that the rows left out were never trained on."""
    return (now.reading.split, now.reading.subset) != (before.reading.split, before.reading.subset)


def _as_trained(
    connection: duckdb.DuckDBPyConnection, rows: str, settings: IndexSettings
) -> duckdb.DuckDBPyRelation:
    """The rows, with `trained_on` cleared where `--trained-where` now excludes them: those are no loss."""
    still = f"trained_on AND ({settings.trained_where or 'true'})::BOOLEAN IS NOT false"
    return connection.sql(rows).set_alias("documents").project(f"* REPLACE ({still} AS trained_on)")
