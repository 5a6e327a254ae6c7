"""Removing old builds, and whatever only they needed. The caller holds the build lock."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from attribution.core.fingerprints import fingerprint
from attribution.store.database import PLACEHOLDER
from attribution.store.home import Home
from attribution.store.locks import unused
from attribution.store.manifest import DOCUMENTS_FILE, INDEX_FILE, MANIFEST_FILE, Manifest, kept_manifests
from attribution.store.segments import SUFFIX, Segments, read_segment
from attribution.store.tables.of_builds import BUILDS, WATCHES

HISTORY = {f"{table.name}.parquet" for table in (BUILDS, WATCHES)}
"""What a pruned build leaves, so that runs can always be joined to it."""
ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
"""How long the work of an unfinished build waits for someone to resume it."""


def prune(home: Home, keep: int, spared: Collection[str] = ()) -> None:
    """Keeps `keep` builds, the spared and then the newest, with their earlier stages and any in use.

    It also keeps as many that differ, so that nights with no change leave something to roll back to.
    """
    manifests = sorted(kept_manifests(home), key=lambda manifest: manifest.build_id not in spared)
    different: dict[str, Manifest] = {}
    for manifest in manifests:
        different.setdefault(_state(manifest), manifest)
    kept = [*manifests[:keep], *list(different.values())[:keep]]
    wanted = {build_id for manifest in kept for build_id in (manifest.build_id, *manifest.earlier)}
    pruned = [it for it in manifests if it.build_id not in wanted and _withdraw(home, it)]
    _Sweep(home, [manifest for manifest in manifests if manifest not in pruned], pruned).run()


def _state(manifest: Manifest) -> str:
    """The FAISS index stands for the documents, whose own file names its build."""
    made_by = manifest.model_dump(mode="json", include={"settings", "fingerprints", "whitening_checksum"})
    return fingerprint(made_by, manifest.checksums[INDEX_FILE], manifest.counts.documents)


def _withdraw(home: Home, manifest: Manifest) -> bool:
    """A build without its manifest cannot be opened, so the rest of it can go at leisure."""
    path = home.builds / manifest.build_id / MANIFEST_FILE
    with unused(path) as free:
        if free:
            path.unlink()
    return free


class _Sweep:
    def __init__(self, home: Home, kept: list[Manifest], pruned: list[Manifest]) -> None:
        self.home, self.kept = home, kept
        self.needed = {path for manifest in kept for path in self._stands_on(manifest)}
        self.released = {path for manifest in pruned for path in self._stands_on(manifest)}

    def run(self) -> None:
        home = self.home
        for build in home.builds.glob("*/"):
            if build.name != PLACEHOLDER and not (build / MANIFEST_FILE).exists():
                for path in build.iterdir():
                    if path.name not in HISTORY:
                        _remove(path)
        for parent in (home.embeddings, home.sketches, home.whitenings, home.scratch):
            for path in parent.glob("*"):
                if self._is_spare(path):
                    _remove(path)
        for path in [*home.embeddings.glob("*/*"), *home.sketches.glob("*/*"), *home.path.glob(".*.part")]:
            if self._is_spare(path) and not self._caches_live_documents(path):
                _remove(path)

    def _stands_on(self, manifest: Manifest) -> list[Path]:
        embeddings = self.home.embeddings / manifest.fingerprints.embedder
        sketches = self.home.sketches / manifest.whitening_checksum
        return [
            self.home.whitenings / manifest.whitening,
            embeddings,
            *(embeddings / f"{name}{SUFFIX}" for name in manifest.embedding_segments),
            sketches,
            *(sketches / f"{name}{SUFFIX}" for name in manifest.sketch_segments),
        ]

    def _is_spare(self, path: Path) -> bool:
        if path in self.needed:
            return False
        with suppress(FileNotFoundError):  # A trace may just have renamed it.
            return path in self.released or time.time() - path.stat().st_mtime > ABANDONED_AFTER_SECONDS
        return False

    def _caches_live_documents(self, path: Path) -> bool:
        """Traces' sketches are named by no manifest, and are worth keeping while their documents last."""
        segment = read_segment(path) if path.suffix == SUFFIX else None
        return bool(segment and Segments([segment]).containing(self._live_keys).any())

    @cached_property
    def _live_keys(self) -> pa.Array:
        files = filter(None, (manifest.intact_file(self.home, DOCUMENTS_FILE) for manifest in self.kept))
        chunks = [chunk for path in files for chunk in pq.ParquetFile(path).read(["content_hash"])[0].chunks]
        return pa.chunked_array(chunks, pa.string()).unique()


def _remove(path: Path) -> None:
    """What cannot be removed now is tried again later, and is no reason to fail a published build."""
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
