"""One build, from the corpus to the switch that publishes it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Unpack

import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from attribution.corpus.reading import read_corpus
from attribution.fingerprints import fingerprint_files
from attribution.indexing.census import count_changes, gather_notices
from attribution.indexing.ingestion import read_documents
from attribution.indexing.options import IndexOptions, Source, settings_for
from attribution.indexing.reference import fit_whitening
from attribution.indexing.shards import EmbeddingShard, SketchShard, find_pending
from attribution.instruments import Instruments
from attribution.models.interpolation import TUNED
from attribution.nla.card import NO_NLA, find_nla
from attribution.progress import Progress
from attribution.retrieval.index import write_index
from attribution.runner import Runner
from attribution.store import database
from attribution.store.files import new_folder, new_id
from attribution.store.home import FORMAT, Home, HomeLike
from attribution.store.manifest import (
    DOCUMENTS_FILE,
    INDEX_FILE,
    MANIFEST_FILE,
    TRAINED_FILE,
    Counts,
    IndexSettings,
    Manifest,
    current_manifest,
)
from attribution.store.segments import Segments
from attribution.store.tables.of_builds import BUILDS
from attribution.store.whitenings import StoredWhitening

EMBEDDING_TOKENS_PER_SKETCH_TOKEN = 10
"""Embedding is about this much quicker, so its shards are this much larger."""


class BuildSummary(Counts):
    build_id: str
    notices: tuple[str, ...]


def index(
    corpora: Source | Sequence[Source] = (),
    *,
    home: HomeLike = None,
    refit: bool = False,
    runner: Runner | None = None,
    **options: Unpack[IndexOptions],
) -> BuildSummary:
    """Builds the home's index, doing only the work that its earlier builds have not."""
    manifest = _build(Home.at(home), settings_for(home, corpora, options), runner or Runner(), refit)
    return BuildSummary(build_id=manifest.build_id, notices=manifest.notices, **manifest.counts.model_dump())


def _build(home: Home, settings: IndexSettings, runner: Runner, refit: bool) -> Manifest:
    """Nothing that a reader can see changes until the last step."""
    read_corpus(settings.corpora, settings.reading)  # Refuses a missing source before any model is fetched.
    instruments = Instruments.of(settings)
    if settings.nla not in (None, NO_NLA):
        find_nla(settings.nla, instruments.model.at(TUNED))
    with _only_build(home.create(), runner.progress):
        shutil.rmtree(home.scratch / "build", ignore_errors=True)  # Left by a build that was killed.
        build_id = new_id()
        with new_folder(home.builds / build_id, scratch_in=home.scratch / "build") as folder:
            manifest = _Builder(home, settings, instruments, runner, folder).fill(build_id, refit)
        home.switch_to(build_id)
    return manifest


class _Builder:
    def __init__(
        self, home: Home, settings: IndexSettings, instruments: Instruments, runner: Runner, folder: Path
    ) -> None:
        self.home, self.settings, self.instruments, self.runner, self.folder = (
            home,
            settings,
            instruments,
            runner,
            folder,
        )
        self.documents = folder / DOCUMENTS_FILE
        self.previous = current_manifest(home)
        self.work = {"embedded": 0, "sketched": 0}

    def fill(self, build_id: str, refit: bool) -> Manifest:
        settings, fingerprints, step = self.settings, self.instruments.fingerprints, self.runner.step
        step(
            read_documents, self.home, settings, self.instruments, self.folder, build_id, self.runner.progress
        )

        refits = (self.previous.refits if self.previous else 0) + refit
        whitening = StoredWhitening.named_for(self.home, fingerprints, settings.sketch_width, refits)
        if not whitening.checksum():
            self.work["sketched"] += step(
                fit_whitening,
                self.home,
                whitening,
                self.documents,
                self.instruments,
                settings.sketch_width,
                self.runner.progress,
            )
        checksum = whitening.checksum()
        assert checksum

        embeddings = self._embed([self.documents, whitening.reference])
        sketches = self._sketch(
            [whitening.reference, *([self.documents] if settings.sketch else [])], whitening, checksum
        )
        live = embeddings.first_holding(pq.ParquetFile(self.documents).read(["content_hash"])[0])
        same_embedder = self.previous and self.previous.fingerprints.embedder == fingerprints.embedder
        step(
            write_index,
            embeddings,
            live,
            self.folder / INDEX_FILE,
            self._previous_file(INDEX_FILE) if same_embedder else None,
        )

        counts = Counts(**count_changes(self.folder, self._previous_file(DOCUMENTS_FILE)), **self.work)
        manifest = Manifest(
            format=FORMAT,
            build_id=build_id,
            created_at=datetime.now(UTC),
            settings=settings,
            tuned=self.instruments.stage.tuned.fingerprint,
            fingerprints=fingerprints,
            whitening=whitening.folder.name,
            whitening_checksum=checksum,
            refits=refits,
            embedding_segments=embeddings.names,
            sketch_segments=sketches.names,
            checksums={
                name: fingerprint_files([self.folder / name])
                for name in [INDEX_FILE, DOCUMENTS_FILE, TRAINED_FILE]
            },
            counts=counts,
            notices=tuple(gather_notices(self.folder, self.instruments, whitening, counts.skipped)),
        )
        self._record(manifest)
        return manifest

    def _embed(self, wanted: list[Path]) -> Segments:
        folder = self.home.embeddings / self.instruments.fingerprints.embedder
        done = Segments.intact_in(folder)
        tokens = self.settings.shard_tokens * EMBEDDING_TOKENS_PER_SKETCH_TOKEN
        pending = find_pending(wanted, done, tokens, self.folder / "pending")
        shards = [EmbeddingShard(p, self.settings, self.instruments.fingerprints, folder) for p in pending]
        self.runner.shards("Embedding", shards)
        self.work["embedded"] += sum(shard.size for shard in shards)
        return self._needed(wanted, Segments.intact_in(folder, done.segments))

    def _sketch(self, wanted: list[Path], whitening: StoredWhitening, checksum: str) -> Segments:
        folder = self.home.sketches / checksum
        done = Segments.intact_in(folder)
        pending = find_pending(wanted, done, self.settings.shard_tokens, self.folder / "pending")
        shards = [
            SketchShard(p, self.settings, self.instruments.fingerprints, folder, whitening.matrices)
            for p in pending
        ]
        self.runner.shards("Sketching", shards)
        self.work["sketched"] += sum(shard.size for shard in shards)
        return self._needed(wanted, Segments.intact_in(folder, done.segments))

    def _needed(self, wanted: list[Path], segments: Segments) -> Segments:
        shutil.rmtree(self.folder / "pending")
        keys = [chunk for path in wanted for chunk in pq.ParquetFile(path).read(["content_hash"])[0].chunks]
        return segments.covering(keys)

    def _previous_file(self, name: str) -> Path | None:
        return self.previous.intact_file(self.home, name) if self.previous else None

    def _record(self, manifest: Manifest) -> None:
        (self.folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), "utf-8")
        row = manifest.counts.model_dump() | {
            "build_id": manifest.build_id,
            "created_at": datetime.now(UTC).replace(tzinfo=None),
            "model": self.settings.model.model,
            "settings": self.settings.model_dump_json(),
        }
        database.write_table(BUILDS, [row], self.folder)


@contextmanager
def _only_build(home: Home, progress: Progress) -> Iterator[None]:
    lock = FileLock(home.path / "build.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with progress("Waiting for another build of this home", None):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
