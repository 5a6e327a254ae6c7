"""Fills a new build's folder, and writes the shared segments that the build uses."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.files import close_to_others
from attribution.core.fingerprints import fingerprint_files
from attribution.core.runner import Runner, Shard
from attribution.indexing.census import (
    MISSING,
    count_changes,
    gather_notices,
    refuse_emptied_files,
    token_count_notices,
)
from attribution.indexing.forecast import forecast
from attribution.indexing.ingestion import ingest_corpus
from attribution.indexing.missing_documents import record_missing
from attribution.indexing.reference import fit_whitening, reference_overlap
from attribution.indexing.shards import EmbeddingShard, Pending, SketchShard, find_pending
from attribution.indexing.stages import describe_stages, earlier_stages
from attribution.models.models import Models
from attribution.retrieval.index import write_index
from attribution.store import database
from attribution.store.home import FORMAT, Home
from attribution.store.manifest import (
    DOCUMENTS_FILE,
    INDEX_FILE,
    MANIFEST_FILE,
    MISSING_FILE,
    REFIT_ADVICE,
    TRAINED_FILE,
    Counts,
    IndexSettings,
    Manifest,
    kept_manifests,
)
from attribution.store.segments import Segments
from attribution.store.stamps import stamp_inputs
from attribution.store.tables.of_builds import BUILDS
from attribution.store.whitenings import StoredWhitening

EMBEDDING_TOKENS_PER_SKETCH_TOKEN = 10
"""Embedding is about this much quicker, so its shards are this much larger."""
ATTEMPTS = 2
"""Tries per shard: one whose segment is damaged as soon as it is written is run once more."""


@dataclass
class Builder:
    home: Home
    settings: IndexSettings
    previous: Manifest | None
    models: Models
    runner: Runner
    folder: Path
    _checked: dict[Path, Segments] = field(default_factory=dict)

    @property
    def documents(self) -> Path:
        return self.folder / DOCUMENTS_FILE

    def fill(self, build_id: str, refit: bool, allow_shrink: bool) -> Manifest:
        home, settings, models, folder = self.home, self.settings, self.models, self.folder
        started = datetime.now(UTC)
        earlier = earlier_stages(home, settings.after, models.stage)
        stamps = stamp_inputs(settings)  # Before reading, so that an edit made meanwhile shows as stale.
        progress, may_shrink = self.runner.progress, allow_shrink or settings.always_allow_shrink
        continued = self.runner.step(ingest_corpus, home, settings, models, folder, build_id, progress)
        before = self._previous_file(DOCUMENTS_FILE)
        if before and self.previous and not may_shrink:
            refuse_emptied_files(self.documents, settings, before, self.previous.settings)
        missing = record_missing(home, settings, continued, folder, may_shrink)

        refits = self._refits(refit)
        whitening = StoredWhitening.named_for(home, models.fingerprints, settings, refits)
        checksum = whitening.checksum()
        self._forecast(checksum)
        fitted = 0 if checksum else self._fit(whitening)
        checksum = checksum or whitening.checksum()
        assert checksum
        embeddings, embedded = self._embed(whitening)
        sketches, sketched = self._sketch(whitening, checksum)
        self._write_index(embeddings)

        counts = Counts(**count_changes(folder, before), embedded=embedded, sketched=fitted + sketched)
        for path in folder.iterdir():  # Now, since a file that changes after its manifest is hashed again.
            close_to_others(path)
        manifest = Manifest(
            format=FORMAT,
            build_id=build_id,
            created_at=datetime.now(UTC),
            settings=settings,
            fingerprints=models.fingerprints,
            tuned=models.stage.tuned.fingerprint,
            stamps=stamps,
            whitening=whitening.folder.name,
            whitening_checksum=checksum,
            reference_overlap=reference_overlap(
                self.documents, whitening, settings.sketching.reference_documents
            ),
            refits=refits,
            embedding_segments=embeddings.names,
            sketch_segments=sketches.names,
            checksums={
                name: fingerprint_files([folder / name])
                for name in [INDEX_FILE, DOCUMENTS_FILE, TRAINED_FILE, *[MISSING_FILE] * bool(missing)]
            },
            counts=counts,
            notices=(
                *gather_notices(folder, models, whitening, counts.skipped, settings.sketch_width),
                *token_count_notices(self.documents, models.stage.tuned.folder),
                *describe_stages(earlier),
                *[MISSING.format(missing)] * bool(missing),
            ),
            earlier=tuple(stage.build_id for stage in earlier),
            missing_documents=missing,
        )
        # Readers trust what is older than the manifest, so nothing may have changed since it was checked.
        Segments.named(home.embeddings / models.fingerprints.embedder, embeddings.names, started)
        Segments.named(home.sketches / checksum, sketches.names, started)
        if manifest.refit_advised:
            manifest = manifest.model_copy(update={"notices": (*manifest.notices, REFIT_ADVICE)})
        self._record(manifest)
        return manifest

    def _refits(self, refit: bool) -> int:
        """The build's refit number. A refit takes a new one, so it never reuses a rolled-back whitening."""
        if refit:
            return 1 + max((manifest.refits for manifest in kept_manifests(self.home)), default=0)
        return self.previous.refits if self.previous else 0

    def _stored(self, store: Path) -> Segments:
        """The intact segments in `store`. Each is checksummed only when it is first seen."""
        known = self._checked.get(store, Segments([])).segments
        self._checked[store] = Segments.intact_in(store, known)
        return self._checked[store]

    def _forecast(self, checksum: str | None) -> None:
        embedded = self._stored(self.home.embeddings / self.models.fingerprints.embedder)
        sketched = self._stored(self.home.sketches / checksum) if checksum else Segments([])
        forecast(self.documents, self.settings, self.models, embedded, sketched)

    def _fit(self, whitening: StoredWhitening) -> int:
        return self.runner.step(
            fit_whitening,
            self.home,
            whitening,
            self.documents,
            self.models,
            self.settings,
            self.runner.progress,
        )

    def _embed(self, whitening: StoredWhitening) -> tuple[Segments, int]:
        fingerprints = self.models.fingerprints
        store = self.home.embeddings / fingerprints.embedder
        shard = partial(EmbeddingShard, self.settings, fingerprints, store)
        tokens = self.settings.shard_tokens * EMBEDDING_TOKENS_PER_SKETCH_TOKEN
        return self._complete("Embedding", [self.documents, whitening.reference], store, shard, tokens)

    def _sketch(self, whitening: StoredWhitening, checksum: str) -> tuple[Segments, int]:
        store = self.home.sketches / checksum
        fingerprints = self.models.fingerprints
        shard = partial(SketchShard, self.settings, fingerprints, store, whitening=whitening.matrices)
        wanted = [whitening.reference, *([self.documents] if self.settings.sketch else [])]
        return self._complete("Sketching", wanted, store, shard, self.settings.shard_tokens)

    def _complete(
        self,
        description: str,
        wanted: list[Path],
        store: Path,
        shard: Callable[[Pending], Shard[Models]],
        tokens: int,
    ) -> tuple[Segments, int]:
        """Runs shards for the missing documents. Returns the covering segments, and the number processed."""
        keys = [chunk for path in wanted for chunk in _keys(path).chunks]
        done, worked = self._stored(store), 0
        for _ in range(ATTEMPTS):
            pending = find_pending(wanted, done, tokens, self.folder / "pending")
            self.runner.shards(description, [shard(piece) for piece in pending], self.models)
            shutil.rmtree(self.folder / "pending")
            worked += sum(piece.size for piece in pending)
            # All are checked afresh, since hours may have passed.
            done = Segments.intact_in(store) if pending else done
            if done.hold_all(keys):
                return done.covering(keys), worked
        raise OSError(f"Shards finish, but their segments do not arrive intact in {store}. Check that disk.")

    def _write_index(self, embeddings: Segments) -> None:
        live = embeddings.first_containing(_keys(self.documents))
        embedder = self.previous and self.previous.fingerprints.embedder
        lender = self._previous_file(INDEX_FILE) if embedder == self.models.fingerprints.embedder else None
        self.runner.step(write_index, embeddings, live, self.folder / INDEX_FILE, lender)

    def _previous_file(self, name: str) -> Path | None:
        return self.previous.intact_file(self.home, name) if self.previous else None

    def _record(self, manifest: Manifest) -> None:
        (self.folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), "utf-8")
        row = manifest.counts.model_dump() | {
            "build_id": manifest.build_id,
            "created_at": manifest.created_at.replace(tzinfo=None),
            "model": self.settings.model.model,
            "settings": self.settings.model_dump_json(),
        }
        database.write_table(BUILDS, [row], self.folder)


def _keys(documents: Path) -> pa.ChunkedArray:
    return pq.ParquetFile(documents).read(["content_hash"])[0]
