"""The documents that still need embedding or sketching, cut into pieces that finish on their own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.errors import InputError
from attribution.core.fingerprints import Fingerprints
from attribution.core.progress import Advance
from attribution.gradients.whitening import Whitening
from attribution.models.models import ModelCache, Models
from attribution.retrieval.passages import document_passages
from attribution.sketches.sketching import sketch_documents
from attribution.store import database
from attribution.store.contents import read_contents
from attribution.store.database import parquet
from attribution.store.manifest import IndexSettings
from attribution.store.segments import Segments, write_segment

EMBEDDING_CHUNK = 256


@dataclass(frozen=True)
class Pending:
    path: Path
    size: int


@dataclass(frozen=True)
class _DocumentShard(ABC):
    settings: IndexSettings
    fingerprints: Fingerprints
    folder: Path
    """Where its segment goes. The segment's presence is the only record that the shard is done."""
    pending: Pending

    @property
    def size(self) -> int:
        return self.pending.size

    @abstractmethod
    def run(self, models: Models, advance: Advance) -> None: ...

    def run_in_worker(self) -> None:
        models = _worker_cache().get(self.settings, self.fingerprints)
        if models.fingerprints != self.fingerprints:
            raise InputError(
                f"{self.settings.model.model} changed during the build. Run `attribution index` again."
            )
        self.run(models, lambda amount: None)


@cache
def _worker_cache() -> ModelCache:
    """A worker process's model cache. It is global, since nothing else lasts from one shard to the next."""
    return ModelCache()


@dataclass(frozen=True)
class EmbeddingShard(_DocumentShard):
    def run(self, models: Models, advance: Advance) -> None:
        embedder = models.embedder
        documents = list(read_contents(self.pending.path).items())
        keys, vectors = [], []
        for start in range(0, len(documents), EMBEDDING_CHUNK):
            chunk = documents[start : start + EMBEDDING_CHUNK]
            passages = [(key, text) for key, parts in chunk for text in document_passages(parts, embedder)]
            keys += [key for key, _ in passages]
            vectors.append(embedder.embed_passages([text for _, text in passages]).astype(np.float16))
            advance(len(chunk))
        write_segment(self.folder, keys, np.concatenate(vectors))


@dataclass(frozen=True)
class SketchShard(_DocumentShard):
    whitening: Path

    def run(self, models: Models, advance: Advance) -> None:
        whitening = Whitening.load(self.whitening)
        contents = read_contents(self.pending.path)
        sketch_documents(models.model, whitening, contents, self.folder, advance)


def find_pending(wanted: list[Path], done: Segments, tokens_per_shard: int, scratch: Path) -> list[Pending]:
    """Writes the distinct `wanted` documents that no segment holds into `scratch`, one file per shard."""
    scratch.mkdir(parents=True)
    with database.connect(scratch / "spill") as connection:
        connection.register("done", pa.table({"content_hash": done.keys}))
        union = " UNION ALL ".join(
            f"SELECT content_hash, content::VARCHAR AS content, tokens FROM {parquet(path)}"
            for path in wanted
        )
        # In order of length, so that batches need little padding.
        result = connection.execute(
            f"""SELECT * FROM ({union}) ANTI JOIN done USING (content_hash) ORDER BY tokens, content_hash"""
        )
        pending = []
        for number, rows in enumerate(_cut(iter(result.fetchone, None), tokens_per_shard)):
            path = scratch / f"{number}.parquet"
            pq.write_table(pa.table({"content_hash": list(rows), "content": list(rows.values())}), path)
            pending.append(Pending(path, len(rows)))
    return pending


def _cut(rows: Iterator[tuple[str, str, int]], tokens_per_shard: int) -> Iterator[dict[str, str]]:
    shard: dict[str, str] = {}
    tokens, previous = 0, None
    for key, content, count in rows:
        if key == previous:
            continue
        shard[key], tokens, previous = content, tokens + count, key
        if tokens >= tokens_per_shard:
            yield shard
            shard, tokens = {}, 0
    if shard:
        yield shard
