"""A build's sketches, with those that traces have added. Whatever is missing is computed and kept."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa

from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.core.progress import Progress, no_progress
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT
from attribution.models.models import Models
from attribution.sketches.similarity import SketchScanner
from attribution.sketches.sketching import cut_into_shards, sketch_documents
from attribution.store.build import Build
from attribution.store.segments import SUFFIX, Segment, Segments, peek_segment, read_segment


class SketchCache:
    def __init__(
        self, build: Build, models: Models, progress: Progress, passes: PassCache = NO_CACHE
    ) -> None:
        self.passes = passes.within(build.manifest.whitening_checksum)
        self._build, self._models, self._progress = build, models, progress
        self._segments = build.sketches
        self._unchecked: dict[tuple[str, int], Segment | None] = {}

    @cached_property
    def scanner(self) -> SketchScanner:
        """The scanner of the build's own sketches, which all of a trace's scans share."""
        return SketchScanner(self._build.sketches)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening.load(self._build.whitening.matrices)

    def projector(self) -> Projector:
        return self.whitening.projector(self._models.model.at(MIDPOINT))

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Hides this cache's progress bar, for many small additions under the caller's own bar."""
        shown, self._progress = self._progress, no_progress
        try:
            yield
        finally:
            self._progress = shown

    def containing(self, keys: list[str]) -> Segments:
        if missing := self._find(keys):
            contents = {document.content_hash: document.parts for document in self._build.documents(missing)}
            model, folder = self._models.model, self._build.sketch_folder
            with self._progress("Sketching candidates", len(contents)) as advance:
                for shard in cut_into_shards(contents, model.encoder, self._build.settings.shard_tokens):
                    sketch_documents(model, self.whitening, shard, folder, advance, self.passes)
            self._find(keys)
        return self._segments

    def _missing(self, keys: list[str]) -> set[str]:
        held = self._segments.containing(pa.array(keys, pa.string()))
        return set(keys) - set(self._segments.keys_at(np.flatnonzero(held)))

    def _find(self, keys: list[str]) -> set[str]:
        """Loads the cached segments that hold `keys`, checksumming no others. Returns the missing keys."""
        if not (missing := self._missing(keys)):
            return missing
        folder, held = self._build.sketch_folder, set(self._segments.names)
        # Keyed by inode too, since a damaged segment is made again under the same name.
        files = [(file.name, file.inode()) for file in os.scandir(folder) if file.name.endswith(SUFFIX)]
        self._unchecked = {
            (name, inode): self._unchecked.get((name, inode)) or peek_segment(folder / name)
            for name, inode in files
            if name.removesuffix(SUFFIX) not in held
        }
        cached = Segments(filter(None, self._unchecked.values()))
        wanted = cached.owning(cached.rows_of(list(missing))).names
        found = filter(None, (read_segment(folder / f"{name}{SUFFIX}") for name in wanted))
        self._segments = Segments(sorted([*self._segments.segments, *found], key=lambda it: it.name))
        return self._missing(keys)
