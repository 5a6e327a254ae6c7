"""Which documents get scored: those that a query finds, then the neighbours of the best of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

import pyarrow as pa

from attribution.models.embedder import Vectors
from attribution.ranking.scoring import Evidence, Scorer
from attribution.ranking.token_matching import TokenMatch
from attribution.retrieval.search import TextSearch

SKETCH, NEIGHBOUR = "sketch", "neighbour"
SEARCHED_SHARE = 2 / 3
"""Of the shortlist, for the report's own queries. The rest is for searching outward."""
OUTWARD_ROUNDS = 2
SEEDS = 12
OPPOSING = 10
READ_AT_ONCE = 32
PATIENCE = 64
"""Reading stops after this many documents with no new leader."""
READ_AT_MOST = 4096


class Shortlist:
    def __init__(
        self,
        search: TextSearch,
        scorer: Scorer,
        eligible: pa.ChunkedArray,
        all_sketched: bool,
        cut_off: Callable[[list[float]], float],
    ) -> None:
        """`cut_off` gives the lowest of some scores that still leads."""
        self._cut_off = cut_off
        self._search, self.scorer, self._eligible, self._all_sketched = search, scorer, eligible, all_sketched
        self.evidence: dict[str, Evidence] = {}
        self.found_by: dict[str, list[str]] = defaultdict(list)
        self.is_unfinished = False
        """Token matching reached its limit while it was still finding leaders."""

    @property
    def ranked(self) -> list[str]:
        return sorted(self.evidence, key=lambda key: (-self.evidence[key].score, key))

    @property
    def leading(self) -> list[str]:
        """Those above the cut-off."""
        read = [key for key in self.ranked if self.evidence[key].token_match]
        lowest = self._cut_off([self.evidence[key].score for key in read]) if read else 0
        return [key for key in read if self.evidence[key].score >= lowest]

    def gather(self, queries: dict[str, Vectors], size: int) -> None:
        """Where every document has a sketch, scoring is nearly free, and `size` only limits each search."""
        depth = max(1, round(size * SEARCHED_SHARE))
        found = {kind: self._nearest(vectors, depth) for kind, vectors in queries.items()}
        if self._all_sketched:
            found[SKETCH] = self._scan(size) + self._scan(OPPOSING, sign=-1)
        else:
            found[SKETCH] = self._scan(SEEDS)
        for kind, keys in found.items():
            for key in dict.fromkeys(keys):
                self.found_by[key].append(kind)
        self._add(interleave(found.values())[: None if self._all_sketched else depth])
        for _ in range(OUTWARD_ROUNDS):
            self._search_outward(self.ranked[:SEEDS], (size - depth) // OUTWARD_ROUNDS)

    def match_tokens(self, match: Callable[[list[str]], list[TokenMatch]], until_whole: bool) -> None:
        """Works down the ranking while that turns up leaders, past the shortlist's end if need be."""
        last_find = READ_AT_ONCE
        for read in range(READ_AT_ONCE, READ_AT_MOST + 1, READ_AT_ONCE):
            if not (keys := self._unread()[:READ_AT_ONCE]):
                return
            for key, token_match in zip(keys, match(keys), strict=True):
                self.evidence[key] = replace(self.evidence[key], token_match=token_match)
            new_leaders = [key for key in self.leading if key in keys]
            last_find = read if until_whole and new_leaders else last_find
            if read >= last_find + PATIENCE:
                return
            if until_whole and len(self._unread()) < READ_AT_ONCE <= 4 * len(new_leaders):
                self._widen(new_leaders)
        self.is_unfinished = True

    def _widen(self, seeds: list[str]) -> None:
        if self._all_sketched:
            self._add_new(self._scan(len(self.evidence) + READ_AT_ONCE), SKETCH, READ_AT_ONCE)
        self._search_outward(seeds[:SEEDS], READ_AT_ONCE)

    def _search_outward(self, seeds: Sequence[str], count: int) -> None:
        if seeds and count:
            passages, depth = self.scorer.passages(list(seeds)), len(self.evidence) + count
            near = interleave([self._search.nearest(passages.mean(0), depth), self._nearest(passages, depth)])
            self._add_new(near, NEIGHBOUR, count)

    def _unread(self) -> list[str]:
        return [key for key in self.ranked if not self.evidence[key].token_match]

    def _scan(self, count: int, sign: int = 1) -> list[str]:
        return self.scorer.best_sketches(count, self._eligible, sign)

    def _nearest(self, queries: Vectors, count: int) -> list[str]:
        return interleave(self._search.nearest(query, count) for query in queries)[:count]

    def _add_new(self, keys: list[str], kind: str, count: int) -> None:
        new = list(islice((key for key in keys if key not in self.evidence), count))
        for key in new:
            self.found_by[key] = list(dict.fromkeys([*self.found_by[key], kind]))
        self._add(new)

    def _add(self, keys: list[str]) -> None:
        self.evidence |= self.scorer.score(keys)


def interleave(rankings: Iterable[list[str]]) -> list[str]:
    """Every ranking's first, then every ranking's second, without repeats."""
    return list(dict.fromkeys(key for tier in zip_longest(*rankings) for key in tier if key))
