"""Which documents are candidates: those that a query finds, then more like the best of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat

import pyarrow as pa

from attribution.models.embedder import Vectors
from attribution.retrieval.screening import Screener, Screening
from attribution.retrieval.search import TextSearch
from attribution.retrieval.words import distinctive_terms

SKETCH, WORDS, TOKENS, NEIGHBOUR, REVIEW = "sketch", "words", "expected tokens", "neighbour", "review"
MARK = "mark"
SEEDS = 12
OPPOSING = 10


class Shortlist:
    def __init__(
        self,
        search: TextSearch,
        screener: Screener,
        eligible: pa.ChunkedArray,
        all_sketched: bool,
        background: Sequence[str],
    ) -> None:
        """`background` holds the texts of a random sample of the corpus."""
        self._search, self.screener, self._eligible = search, screener, screener.scannable(eligible)
        self._all_sketched, self._background = all_sketched, background
        self.screenings: dict[str, Screening] = {}
        self.found_by: dict[str, list[str]] = defaultdict(list)
        self._like_leaders: dict[str, Screening] = {}
        self._by_words: list[str] = []
        self._by_tokens: Sequence[str] = []

    @property
    def most_promising(self) -> list[str]:
        """All candidates in reading order: two by score, then one by words, since either can miss a cause."""
        scores = [self.screenings, self._like_leaders]
        by_score = sorted(
            self.screenings, key=lambda key: (-sum(it[key].score for it in scores if key in it), key)
        )
        by_words = [key for key in self._by_words if key in self.screenings]
        return interleave([by_score[::2], by_score[1::2], by_words])

    @property
    def gradient_scores(self) -> dict[str, float]:
        return {key: screening.gradient for key, screening in self.screenings.items()}

    def gather(
        self,
        queries: dict[str, Vectors],
        texts: Sequence[str],
        by_tokens: Sequence[str],
        depth: int,
        size: int,
    ) -> None:
        """Runs the first searches and keeps `depth` results, or all of them if every document is sketched.

        `by_tokens` is a ranking by expected tokens, from which `widen` later takes more.
        """
        found = {kind: self._nearest(vectors, depth) for kind, vectors in queries.items()}
        self._by_tokens, found[TOKENS] = by_tokens, list(by_tokens[:depth])
        found[WORDS] = self._by_words = self._containing(texts, depth)
        found[SKETCH] = self.screener.best_sketches(size if self._all_sketched else SEEDS, self._eligible)
        if self._all_sketched:
            found[SKETCH] += self.screener.best_sketches(OPPOSING, self._eligible, sign=-1)
        self._note(found)
        self.screenings = self.screener.screen(
            interleave(found.values())[: None if self._all_sketched else depth]
        )

    def add(self, found_by: str, keys: list[str]) -> None:
        self._note({found_by: keys})
        if unseen := [key for key in keys if key not in self.screenings]:
            self.screenings |= self.screener.screen(unseen)

    def widen(self, leaders: list[str], texts: Sequence[str], count: int) -> None:
        """Adds up to `count` documents like the leaders, and moves all such up the reading order.

        Each search adds in proportion to how often it has found a leader.
        """
        similar, depth = self.screener.for_more_like(leaders), len(leaders) + 2 * count
        passages = self.screener.passages(leaders)
        self._by_words = self._containing(texts, depth)
        found = {
            SKETCH: similar.best_sketches(depth, self._eligible),
            WORDS: self._by_words,
            TOKENS: list(self._by_tokens[:depth]),
            NEIGHBOUR: self._nearest([passages.mean(0), *passages[:SEEDS]], depth),
        }
        unseen = {kind: [key for key in keys if key not in self.screenings] for kind, keys in found.items()}
        shares = [self._precision(kind, leaders) for kind in unseen]
        self._note(unseen)
        self.screenings |= self.screener.screen(interleave(unseen.values(), shares)[:count])
        self._like_leaders = similar.screen(list(self.screenings))

    def _precision(self, kind: str, leaders: list[str]) -> float:
        """The share of a search's candidates that are leaders, by Laplace's rule of succession."""
        found = {key for key in self.screenings if kind in self.found_by[key]}
        return (len(found.intersection(leaders)) + 1) / (len(found) + 2)

    def _note(self, found: dict[str, list[str]]) -> None:
        for kind, keys in found.items():
            for key in keys:
                self.found_by[key] = list(dict.fromkeys([*self.found_by[key], kind]))

    def _containing(self, texts: Sequence[str], count: int) -> list[str]:
        return self._search.containing(distinctive_terms(texts, self._background), count)

    def _nearest(self, queries: Iterable[Vectors], count: int) -> list[str]:
        return interleave(self._search.nearest(query, count) for query in queries)[:count]


def interleave(rankings: Iterable[list[str]], shares: Iterable[float] | None = None) -> list[str]:
    """Merges rankings round-robin, without repeats. `shares` sets how often each gets a turn."""
    turns = [
        (place / share, key)
        for ranking, share in zip(rankings, shares or repeat(1.0), strict=False)
        for place, key in enumerate(ranking, 1)
    ]
    return list(dict.fromkeys(key for _, key in sorted(turns, key=lambda turn: turn[0])))
