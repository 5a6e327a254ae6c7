"""Which documents get scored: those that a query finds, then the neighbours of the best of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

import pyarrow as pa

from attribution.retrieval.embedder import Vectors
from attribution.retrieval.search import TextSearch
from attribution.tracing.scoring import Evidence, Scorer

SKETCH, NEIGHBOUR = "sketch", "neighbour"
SEARCHED_SHARE = 2 / 3
"""Of the shortlist, for the report's own queries. The rest is for searching outward."""
OUTWARD_ROUNDS = 2
SEEDS = 12


class Shortlist:
    def __init__(self, search: TextSearch, scorer: Scorer, eligible: pa.ChunkedArray) -> None:
        self._search, self._scorer, self._eligible = search, scorer, eligible
        self.evidence: dict[str, Evidence] = {}
        self.found_by: dict[str, list[str]] = defaultdict(list)

    @property
    def ranked(self) -> list[str]:
        return sorted(self.evidence, key=lambda key: (-self.evidence[key].score, key))

    def gather(self, queries: dict[str, Vectors], size: int, all_sketched: bool) -> None:
        """Where every document has a sketch, scoring is nearly free, and `size` only limits each search."""
        depth = max(1, round(size * SEARCHED_SHARE))
        found = {kind: self._nearest(vectors, depth) for kind, vectors in queries.items()}
        found[SKETCH] = self._scorer.best_sketches(size if all_sketched else min(SEEDS, size), self._eligible)
        for kind, keys in found.items():
            for key in keys:
                self.found_by[key].append(kind)
        self._add(interleave(found.values())[: None if all_sketched else depth])
        for _ in range(OUTWARD_ROUNDS):
            self.search_outward(self.ranked[:SEEDS], (size - depth) // OUTWARD_ROUNDS)

    def search_outward(self, seeds: Sequence[str], count: int) -> None:
        if not seeds or not count:
            return
        passages = self._scorer.passages(list(seeds))
        depth = len(self.evidence) + count
        near = interleave([self._search.nearest(passages.mean(0), depth), self._nearest(passages, depth)])
        new = list(islice((key for key in near if key not in self.evidence), count))
        for key in new:
            self.found_by[key].append(NEIGHBOUR)
        self._add(new)

    def _nearest(self, queries: Vectors, count: int) -> list[str]:
        return interleave(self._search.nearest(query, count) for query in queries)[:count]

    def _add(self, keys: list[str]) -> None:
        self.evidence |= self._scorer.score(keys)


def interleave(rankings: Iterable[list[str]]) -> list[str]:
    """Every ranking's first, then every ranking's second, without repeats."""
    return list(dict.fromkeys(key for tier in zip_longest(*rankings) for key in tier if key))
