"""A build's sketches, with those that traces have added. Whatever is missing is computed and kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa

from attribution.core.progress import Progress, no_progress
from attribution.gradients.projection import Projector
from attribution.gradients.sketching import sketch_documents
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT
from attribution.models.models import Models
from attribution.store.build import Build
from attribution.store.segments import Segments


class SketchCache:
    def __init__(self, build: Build, models: Models, progress: Progress) -> None:
        self._build, self._models, self._progress = build, models, progress
        self._segments = build.sketches

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening.load(self._build.whitening.matrices)

    def projector(self) -> Projector:
        return self.whitening.projector(self._models.model.at(MIDPOINT))

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """For many small additions, under another's progress bar."""
        shown, self._progress = self._progress, no_progress
        try:
            yield
        finally:
            self._progress = shown

    def containing(self, keys: list[str]) -> Segments:
        if self._missing(keys):
            self._reload()
        if missing := self._missing(keys):
            contents = {document.content_hash: document.parts for document in self._build.documents(missing)}
            model, folder = self._models.model, self._build.sketch_folder
            with self._progress("Sketching candidates", len(contents)) as advance:
                sketch_documents(model, self.whitening, contents, folder, advance)
            self._reload()
        return self._segments

    def _missing(self, keys: list[str]) -> set[str]:
        held = self._segments.containing(pa.array(keys, pa.string()))
        return set(keys) - set(self._segments.keys_at(np.flatnonzero(held)))

    def _reload(self) -> None:
        self._segments = Segments.intact_in(self._build.sketch_folder, self._segments.segments)
