"""The evidence against each document, on one scale whatever the shortlist holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from attribution.gradients.cache import SketchCache
from attribution.gradients.similarity import most_similar, similarities
from attribution.models.embedder import Vectors
from attribution.ranking.token_matching import TokenMatch
from attribution.retrieval.search import TextSearch
from attribution.store.build import Build

TEXT_WEIGHT = 0.5
MATCH_WEIGHT = 25.0


@dataclass(frozen=True)
class Evidence:
    gradient: float
    text: float
    first_score: float
    """The two together, in standard deviations of the reference documents."""
    token_match: TokenMatch | None = None
    """Only for the documents whose tokens were matched."""

    @property
    def score(self) -> float:
        return self.first_score + (MATCH_WEIGHT * self.token_match.score if self.token_match else 0)


class Scorer:
    def __init__(
        self, build: Build, sketches: SketchCache, search: TextSearch, query: Tensor, meaning: Vectors
    ) -> None:
        self._build, self._sketches, self._search = build, sketches, search
        self.query, self._meaning = query, meaning
        self._reference = self._measure(build.reference_keys)

    def score(self, keys: Sequence[str]) -> dict[str, Evidence]:
        if not keys:
            return {}
        measured = self._measure(list(keys))
        standard = (measured - self._reference.mean(0)) / self._reference.std(0).clip(min=1e-3)
        rows = np.column_stack([measured, standard @ [1, TEXT_WEIGHT]]).tolist()
        return {key: Evidence(*row) for key, row in zip(keys, rows, strict=True)}

    def best_sketches(self, count: int, among: pa.ChunkedArray, sign: int = 1) -> list[str]:
        """Scans only what the build sketched, so that a run never depends on the runs before it."""
        stored = self._build.sketches
        eligible = stored.first_containing(among)
        if not self._build.settings.sketch:
            eligible &= stored.containing(pa.array(self._build.reference_keys))
        return list(most_similar(stored, sign * self.query, count, eligible))

    def passages(self, keys: list[str]) -> Vectors:
        return self._search.best_passages(self._meaning, keys)[1]

    def _measure(self, keys: list[str]) -> NDArray[np.float64]:
        gradient = similarities(self._sketches.containing(keys), self.query, keys)
        return np.stack([gradient, self._search.best_passages(self._meaning, keys)[0]], axis=1)
