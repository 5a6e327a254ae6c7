"""The evidence against each document, on one scale whatever the shortlist holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from attribution.gradients.cache import SketchCache
from attribution.gradients.similarity import scan, similarities
from attribution.retrieval.embedder import Vectors
from attribution.retrieval.search import TextSearch
from attribution.store.build import Build

TEXT_WEIGHT = 0.5


@dataclass(frozen=True)
class Evidence:
    score: float
    gradient: float
    text: float


class Scorer:
    def __init__(
        self, build: Build, sketches: SketchCache, search: TextSearch, query: Tensor, transcripts: Vectors
    ) -> None:
        self._build, self._sketches, self._search = build, sketches, search
        self._query, self._transcripts = query, transcripts
        self._reference = self._measure(build.reference_keys)

    def score(self, keys: Sequence[str]) -> dict[str, Evidence]:
        """Both measures are standardised on the build's reference documents, then added."""
        if not keys:
            return {}
        measured = self._measure(list(keys))
        standard = (measured - self._reference.mean(0)) / self._reference.std(0).clip(min=1e-3)
        scores = standard @ [1, TEXT_WEIGHT]
        return {
            key: Evidence(score, *row)
            for key, score, row in zip(keys, scores.tolist(), measured.tolist(), strict=True)
        }

    def best_sketches(self, count: int, among: pa.ChunkedArray) -> list[str]:
        """Scans only what the build sketched, so that a run never depends on the runs before it."""
        stored = self._build.sketches
        eligible = stored.first_holding(among)
        if not self._build.settings.sketch:
            eligible &= stored.holding(pa.array(self._build.reference_keys))
        return list(scan(stored, self._query, count, eligible))

    def passages(self, keys: list[str]) -> Vectors:
        return self._search.best_passages(self._transcripts, keys)[1]

    def _measure(self, keys: list[str]) -> NDArray[np.float64]:
        gradient = similarities(self._sketches.holding(keys), self._query, keys)
        return np.stack([gradient, self._search.best_passages(self._transcripts, keys)[0]], axis=1)
