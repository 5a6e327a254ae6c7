"""Scores documents by sketch and by embedding, to decide which are read. Sketched ones need no model pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from attribution.models.embedder import Vectors
from attribution.retrieval.search import TextSearch
from attribution.sketches.cache import SketchCache
from attribution.sketches.similarity import similarities
from attribution.store.build import Build


@dataclass(frozen=True)
class Screening:
    gradient: float
    text: float
    score: float
    """The weighted sum of the two scores, each as a z-score among the reference documents."""


class Screener:
    def __init__(
        self,
        build: Build,
        sketches: SketchCache,
        search: TextSearch,
        query: Tensor,
        meaning: Vectors,
        text_weight: float,
    ) -> None:
        self._build, self.sketches, self._search = build, sketches, search
        self.query, self._meaning, self._text_weight = query, meaning, text_weight
        self._reference = self._measure(build.reference_keys)

    def screen(self, keys: Sequence[str]) -> dict[str, Screening]:
        if not keys:
            return {}
        measured = self._measure(list(keys))
        standard = (measured - self._reference.mean(0)) / self._reference.std(0).clip(min=1e-3)
        rows = np.column_stack([measured, standard @ [1, self._text_weight]]).tolist()
        return {key: Screening(*row) for key, row in zip(keys, rows, strict=True)}

    def for_more_like(self, keys: list[str]) -> "Screener":
        """A screener whose query is the mean of these documents."""
        stored = self.sketches.containing(keys)
        codes, scales = stored.take(stored.rows_of(keys))
        query = normalize(torch.from_numpy(scales @ codes).to(self.query), dim=0)
        meaning = self.passages(keys).mean(0)
        return Screener(self._build, self.sketches, self._search, query, meaning, self._text_weight)

    def scannable(self, among: pa.ChunkedArray) -> NDArray[np.bool_]:
        """A row mask for `best_sketches`. It leaves out the sketches that traces have added to the build."""
        stored = self._build.sketches
        eligible = stored.first_containing(among)
        if not self._build.settings.sketch:
            eligible &= stored.containing(pa.array(self._build.reference_keys))
        return eligible

    def best_sketches(self, count: int, rows: NDArray[np.bool_], sign: int = 1) -> list[str]:
        return list(self.sketches.scanner.most_similar(sign * self.query, count, rows))

    def passages(self, keys: list[str]) -> Vectors:
        return self._search.best_passages(self._meaning, keys)[1]

    def _measure(self, keys: list[str]) -> NDArray[np.float64]:
        gradient = similarities(self.sketches.containing(keys), self.query, keys)
        return np.stack([gradient, self._search.best_passages(self._meaning, keys)[0]], axis=1)
