"""Checks that the corpus on disk still matches the one that a run traced."""

from collections.abc import Collection

import duckdb
import pyarrow as pa

from attribution.core.errors import InputError
from attribution.indexing.live_corpus import current_documents
from attribution.indexing.missing_documents import Gone, compare, describe_gone
from attribution.store import database
from attribution.store.build import Build
from attribution.store.database import parquet
from attribution.store.manifest import MISSING_FILE, IndexSettings
from attribution.store.stored_run import StoredRun
from attribution.store.tables.of_runs import CANDIDATES

PLACES = pa.schema(
    {"doc_id": pa.string(), "content_hash": pa.string(), "file": pa.string(), "record": pa.int64()}
)


def refuse_changes(run: StoredRun, build: Build | None, settings: IndexSettings, chosen: set[str]) -> None:
    """Refuses if a chosen document has been edited, or any that `build` was trained on has been lost.

    New documents, edits to others, and losses that the build has accepted are no obstacle.
    """
    places = ((d.given_id, d.content_hash, d.file, d.record) for d in current_documents(settings))
    live = pa.table(list(zip(*places, strict=True)) or [()] * len(PLACES), schema=PLACES)
    with database.connect() as connection:
        connection.register("live", live)
        connection.execute("CREATE VIEW now AS SELECT *, false AS trained_on FROM live")
        unfound = chosen - set(live["content_hash"].to_pylist())
        if unfound != chosen:  # With none of them left, there is nothing to do whatever the reason.
            unfound -= _deleted_on_purpose(connection, build)
        if unfound:
            raise InputError(
                f"Of the {len(chosen):,} documents to remove, {len(unfound):,} have been edited or deleted "
                f"since run {run.run_id}: {describe_gone(_named(run, unfound))}. "
                "Restore them, or run `attribution index` and trace again."
            )
        if not build:
            return
        connection.execute(f"CREATE VIEW before AS FROM {parquet(build.documents_file)}")
        if lost := compare(connection):
            raise InputError(
                f"The corpus has lost documents since build {build.manifest.build_id} "
                f"({len(lost):,} in all): {describe_gone(lost)}. Restore them. If that is meant, "
                "run `attribution index --allow-shrink` first."
            )


def _deleted_on_purpose(connection: duckdb.DuckDBPyConnection, build: Build | None) -> set[str]:
    if not (listed := build and build.manifest.intact_file(build.home, MISSING_FILE)):
        return set()
    deleted = f"SELECT content_hash FROM {parquet(listed)} ANTI JOIN now USING (doc_id) WHERE NOT edited"
    return {key for (key,) in connection.sql(deleted).fetchall()}


def _named(run: StoredRun, keys: Collection[str]) -> list[Gone]:
    """Returns each hash's document id and file, or its source if the run's build has been pruned."""
    known = {row["content_hash"]: Gone(row["doc_id"], row["source"]) for row in run.rows(CANDIDATES)}
    if build := Build.named(run.home, run.row["build_id"]):
        query = "SELECT content_hash, doc_id, file FROM documents WHERE content_hash IN (SELECT unnest(?))"
        known |= {key: Gone(doc_id, file) for key, doc_id, file in build.select(query, [list(keys)])}
    return [known.get(key, Gone(key, "the list")) for key in sorted(keys)]
