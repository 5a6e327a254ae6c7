"""What a build will cost, worked out before its long part begins."""

import logging
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa
import torch

from attribution.core.devices import usable_cards
from attribution.core.errors import InputError
from attribution.core.progress import rough_duration
from attribution.corpus.document import Parts, parts_from_json
from attribution.gradients.projection import Projector
from attribution.models.interpolation import MIDPOINT
from attribution.models.models import Models
from attribution.retrieval.index import index_bytes
from attribution.retrieval.passages import document_passages
from attribution.store import database
from attribution.store.database import parquet
from attribution.store.manifest import IndexSettings
from attribution.store.segments import Segments

logger = logging.getLogger(__name__)

LONG_TOKENS = 100_000
"""A build with fewer tokens than this, both to embed and to sketch, gets no estimate of its time."""
SAMPLED_DOCUMENTS = 64
SAMPLED_SKETCH_TOKENS = 600
KEY_BYTES = 40
HEADROOM = 1.2


@dataclass(frozen=True)
class Workload:
    documents: int
    tokens: int
    sample: list[tuple[Parts, int]]
    """Some of the documents, each with its count of tokens."""

    @classmethod
    def left(cls, table: Path, done: Segments, at_most: int | None = None) -> "Workload":
        with database.connect(table.parent / "spill") as connection:
            connection.register("done", pa.table({"content_hash": done.keys}))
            rows = f"FROM {parquet(table)} ANTI JOIN done USING (content_hash)"
            distinct = f"SELECT DISTINCT content_hash, tokens {rows} ORDER BY content_hash LIMIT ?"
            totals = f"SELECT count(*), coalesce(sum(tokens), 0) FROM ({distinct})"
            [(documents, tokens)] = connection.execute(totals, [at_most]).fetchall()
            lowest = f"SELECT content::VARCHAR, tokens {rows} ORDER BY content_hash LIMIT {SAMPLED_DOCUMENTS}"
            sample = [(parts_from_json(text), size) for text, size in connection.sql(lowest).fetchall()]
        return cls(documents, tokens, sample)

    def seconds(
        self, work: Callable[[list[Parts]], object], sample_tokens: float = math.inf, in_int8: bool = False
    ) -> float:
        chosen, tokens = [], 0
        for parts, size in self.sample:
            if tokens < sample_tokens:
                chosen.append(parts)
                tokens += size
        if usable_cards() or in_int8:
            work(chosen)  # The first use compiles the kernels, or makes the backward pass's int8 copies.
        started = time.monotonic()
        work(chosen)
        return (time.monotonic() - started) * self.tokens / max(1, tokens)


def forecast(
    documents: Path, settings: IndexSettings, models: Models, embedded: Segments, sketched: Segments
) -> None:
    """Refuses a build that the disk cannot hold, and announces a long one."""
    width, whole = settings.sketch_width, settings.sketch
    embedding = Workload.left(documents, embedded)
    # Without --sketch, only the reference documents are sketched, and only once.
    sketching = Workload.left(
        documents, sketched, None if whole else settings.sketching.reference_documents * (not sketched.names)
    )
    is_long = max(embedding.tokens, sketching.tokens) >= LONG_TOKENS
    seconds, disk = 0.0, sketching.documents * (width + KEY_BYTES)
    if embedding.documents:
        embedder = models.embedder
        passages = [text for parts, _ in embedding.sample for text in document_passages(parts, embedder)]
        count = round(embedding.documents * len(passages) / len(embedding.sample))
        disk += count * (2 * embedder.width + KEY_BYTES)
        disk += index_bytes(count + len(embedded.keys), embedder.width)
        seconds += embedding.seconds(lambda _: embedder.embed_passages(passages)) if is_long else 0
    if (free := shutil.disk_usage(documents).free) < HEADROOM * disk:
        raise InputError(
            f"This build needs about {_size(HEADROOM * disk)} of disk, and {_size(free)} is free. Free some, "
            f"or give another --home{', a smaller --sketch-width or --no-sketch' * whole}."
        )
    if not is_long:
        return
    work = f"{embedding.documents:,} documents to embed and {sketching.documents:,} to sketch"
    if (
        settings.execution.ray_address
    ):  # Timing this machine says nothing of the cluster, and it may not hold the model.
        logger.warning("%s: about %s of disk.", work, _size(disk))
        return
    if sketching.documents:
        with models.model.allowing_int8(MIDPOINT, backward=True) as model:
            projector = Projector(model, settings=settings.sketching)
            seconds += sketching.seconds(
                lambda chosen: projector.project([models.encoder.encode(parts) for parts in chosen]),
                max(SAMPLED_SKETCH_TOKENS, model.batch_tokens),
                model.allows_int8,
            )
    logger.warning(
        "%s",
        f"{work}: about {rough_duration(seconds)} on one worker, {_memory()}, and {_size(disk)} of disk.",
    )


def _memory() -> str:
    """Describes the memory that the timed samples used. The build runs batches of the same size."""
    held = f"{_size(psutil.Process().memory_info().rss)} of memory"
    return f"{held} and {_size(torch.cuda.max_memory_reserved())} of the GPU's" if usable_cards() else held


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{math.ceil(count / 1e6)} MB"
