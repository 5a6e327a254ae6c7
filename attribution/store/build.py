"""A published build, opened for reading."""

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import InputError, first_line
from attribution.corpus.document import Parts, parts_from_json
from attribution.store import database
from attribution.store.database import parquet
from attribution.store.home import Home
from attribution.store.locks import lease
from attribution.store.manifest import (
    DOCUMENTS_FILE,
    INDEX_FILE,
    MANIFEST_FILE,
    Manifest,
    current_manifest,
    read_manifest,
)
from attribution.store.segments import Segments
from attribution.store.whitenings import StoredWhitening


@dataclass(frozen=True)
class StoredDocument:
    doc_id: str
    content_hash: str
    source: str
    text: str
    metadata: str
    content: str
    trained_on: bool
    """False for a document that arrived after the model was trained, which cannot have taught it."""
    trained_tokens: int

    @cached_property
    def parts(self) -> Parts:
        return parts_from_json(self.content)


class _Pruned(InputError):
    pass


class Build:
    """While this lives, nothing that it stands on is pruned. Each file is checked when first used."""

    def __init__(self, home: Home, manifest: Manifest, rehash: bool = False) -> None:
        """Without `rehash`, only the files that were touched since the build are hashed."""
        self.home, self.manifest, self.settings = home, manifest, manifest.settings
        self._checked_at = None if rehash else manifest.created_at
        if not (held := lease(home.builds / manifest.build_id / MANIFEST_FILE)):
            raise _Pruned(f"Build {manifest.build_id} has been pruned. Trace the report again.")
        weakref.finalize(self, held.close)

    @classmethod
    def current(cls, home: Home) -> "Build":
        while manifest := current_manifest(home):
            with suppress(_Pruned):
                return cls(home, manifest)
        raise home.unbuilt()

    @classmethod
    def named(cls, home: Home, build_id: str) -> "Build | None":
        """None if it has been pruned."""
        held = lease(home.builds / build_id / MANIFEST_FILE)
        if not held:
            return None
        with held:
            return cls(home, read_manifest(home, build_id))

    def verify(self) -> None:
        """Hashes every file now."""
        fresh = Build(self.home, self.manifest, rehash=True)
        _ = fresh.documents_file, fresh.index_file, fresh.embeddings, fresh.sketches, fresh.whitening

    @property
    def missing_documents(self) -> int:
        """How many documents the model is known to have been trained on that this build lacks.

        An edited document counts, since the text that was trained on is gone. It is 0 where nothing is known.
        """
        return self.manifest.missing_documents

    @cached_property
    def documents_file(self) -> Path:
        return self._intact(DOCUMENTS_FILE)

    @cached_property
    def index_file(self) -> Path:
        return self._intact(INDEX_FILE)

    @cached_property
    def embeddings(self) -> Segments:
        folder = self.home.embeddings / self.manifest.fingerprints.embedder
        return Segments.named(folder, self.manifest.embedding_segments, self._checked_at)

    @property
    def sketch_folder(self) -> Path:
        return self.home.sketches / self.manifest.whitening_checksum

    @cached_property
    def sketches(self) -> Segments:
        return Segments.named(self.sketch_folder, self.manifest.sketch_segments, self._checked_at)

    @cached_property
    def whitening(self) -> StoredWhitening:
        stored = StoredWhitening(self.home.whitenings / self.manifest.whitening)
        if stored.checksum() != self.manifest.whitening_checksum:
            raise _damaged(stored.folder)
        return stored

    @cached_property
    def reference_keys(self) -> list[str]:
        return pq.ParquetFile(self.whitening.reference).read(["content_hash"])[0].to_pylist()

    def keys(self, where: str | None = None) -> pa.ChunkedArray:
        """The content hash of each document that meets the condition."""
        with self._connect(where) as connection:
            try:
                table = connection.sql(f"FROM {parquet(self.documents_file)}")
                return _meeting(table, where).select("content_hash").to_arrow_table()[0]
            except duckdb.Error as error:
                raise InputError(
                    f"--where {where}: {first_line(error)}. "
                    "Give a condition on the table `documents`, such as \"source = 'forum'\"."
                ) from error

    def documents(self, keys: Iterable[str], where: str | None = None) -> list[StoredDocument]:
        """The documents with these contents, copies included, in the corpus's order."""
        with self._connect(where) as connection:
            connection.register("wanted", pa.table({"key": pa.array(list(keys), pa.string())}))
            # Asked for row numbers, DuckDB skips the text of other rows. Asked for hashes, it reads it all.
            file = parquet(self.documents_file)
            numbers = f"SELECT file_row_number FROM {file} WHERE content_hash IN (FROM wanted)"
            chosen = _meeting(connection.sql(f"FROM {file} WHERE file_row_number IN ({numbers})"), where)
            rows = chosen.order("file, record").select(*StoredDocument.__dataclass_fields__).fetchall()
        return [StoredDocument(*row) for row in rows]

    def select(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """Our own query, in which `documents` is this build's table."""
        with database.cursor() as connection:
            connection.execute(f"CREATE TEMP VIEW documents AS FROM {parquet(self.documents_file)}")
            return connection.execute(sql, parameters).fetchall()

    def scan(
        self, sql: str, parameters: Mapping[str, object], eligible: pa.ChunkedArray
    ) -> Iterator[tuple[Any, ...]]:
        """As `select`, a few rows at a time. The table `eligible` holds the content hashes that are given."""
        with database.cursor() as connection:
            connection.execute(f"CREATE TEMP VIEW documents AS FROM {parquet(self.documents_file)}")
            connection.register("eligible", pa.table({"content_hash": eligible}))
            connection.execute(sql, dict(parameters))
            while rows := connection.fetchmany(1024):
                yield from rows

    def _connect(self, where: str | None) -> duckdb.DuckDBPyConnection:
        return database.confined_to(self.documents_file) if where else database.cursor()

    def _intact(self, name: str) -> Path:
        if not (path := self.manifest.intact_file(self.home, name, self._checked_at)):
            raise _damaged(self.home.builds / self.manifest.build_id / name)
        return path


def _meeting(documents: duckdb.DuckDBPyRelation, where: str | None) -> duckdb.DuckDBPyRelation:
    return documents.set_alias("documents").filter(where) if where else documents


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Run `attribution index` to rebuild it.")
