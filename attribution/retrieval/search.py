"""Searches a build's documents by embedding, by words or by tokens."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from attribution.models.embedder import Vectors
from attribution.retrieval.index import PassageIndex
from attribution.retrieval.tokens import richest_in
from attribution.retrieval.words import containing
from attribution.store.build import Build


class TextSearch:
    def __init__(self, build: Build, only: pa.ChunkedArray | None = None, use_gpu: bool = True) -> None:
        """`only` narrows the search to the documents with these content hashes.

        Turn `use_gpu` off for a single search, which would not repay copying the index.
        """
        self._build, self._only, self._embeddings = build, only, build.embeddings
        self._index = PassageIndex(build.index_file, use_gpu)
        self._allowed = None if only is None else self._embeddings.containing(only)

    def nearest(self, query: Vectors, count: int) -> list[str]:
        """The content hashes of the `count` nearest documents, ranked by their best passage."""
        passages = 2 * count
        while True:
            _, rows = self._index.search(query[None], passages, self._allowed)[0]
            keys = list(dict.fromkeys(self._embeddings.keys_at(rows)))
            if len(keys) >= count or len(rows) < passages:
                return keys[:count]
            passages *= 4

    def containing(self, terms: dict[str, float], count: int) -> list[str]:
        return containing(self._build, terms, count, self._only)

    def richest_in(self, weights: Vectors, tokenizer: Any, count: int) -> list[str]:
        return richest_in(self._build, weights, tokenizer, count, self._only)

    def best_passages(self, query: Vectors, keys: list[str]) -> tuple[NDArray[np.float64], Vectors]:
        """Each document's best similarity to the query, and the vector of the passage that has it."""
        rows = self._embeddings.rows_of(keys)
        vectors = self._embeddings.take(rows)[0].astype(np.float32)
        similarities = vectors @ query
        owners = self._embeddings.keys_at(rows)
        best = {owners[row]: row for row in np.argsort(similarities)}
        chosen = [best[key] for key in keys]
        return similarities[chosen].astype(np.float64), vectors[chosen]
