"""Reading the shortlist's documents with the models, best first, for as long as that finds more."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import torch

from attribution.causes.cut import Ranking, is_member, rank
from attribution.causes.feedback import Feedback
from attribution.core.progress import rough_duration
from attribution.ranking.evidence import Evidence, Mask, Table
from attribution.ranking.features import DocumentFeatures, FeatureReader
from attribution.ranking.near_copies import NearCopies
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS, ActivationShift, TokenMatch
from attribution.ranking.signals.signal import AnyWording, Query
from attribution.retrieval.screening import Screener
from attribution.retrieval.shortlist import MARK, Shortlist
from attribution.store.build import Build
from attribution.store.contents import Contents

logger = logging.getLogger(__name__)

LONG_SECONDS = 120
LONG_READING = "Reading %d candidates will take about %s, and longer if it keeps finding more."


@dataclass(frozen=True)
class ScoredCandidates:
    keys: list[str]
    """The documents that were read. `evidence` and `ranking` have a row for each."""
    evidence: Evidence
    ranking: Ranking
    settings: RankingSettings
    is_unfinished: bool = False
    """Whether reading reached its limit while it was still finding more."""

    @property
    def is_leader(self) -> Mask:
        return is_member(self.ranking.membership)

    @property
    def undecided(self) -> float:
        """The expected number of documents on the wrong side of the cut."""
        return float(np.minimum(self.ranking.membership, 1 - self.ranking.membership).sum())

    @property
    def blamed_tokens(self) -> dict[str, int]:
        """By content hash, which of a document's trained tokens is most like the behaviour."""
        return dict(zip(self.keys, self.evidence.documents.tokens[ActivationShift.name], strict=True))

    @property
    def has_same_reply(self) -> Mask:
        """Whether each document teaches much the same reply as the leaders, by its `lesson_score`."""
        above = self.evidence.above_usual(TokenMatch.name)
        if not self.is_leader.any():
            return self.is_leader
        is_strong = self.evidence.documents.values[TokenMatch.name] >= self.settings.least_related
        return is_strong & (above >= self.settings.related_share * np.median(above[self.is_leader]))


def read_background(
    reader: FeatureReader, screener: Screener, reference: Contents, settings: RankingSettings
) -> list[DocumentFeatures]:
    """Features of ordinary documents, cut to around the reply's start since they stay in memory."""
    sample = dict(islice(reference.items(), settings.background_documents))
    features = chain.from_iterable(_read_documents(reader, screener, sample, settings.background_tokens))
    return [it.with_prompt_rows(slice(-settings.background_prompt_tokens, None)) for it in features]


class Examiner:
    """Reads and ranks a shortlist, which grows to `size` around the leaders. It keeps what it has read."""

    def __init__(
        self,
        build: Build,
        shortlist: Shortlist,
        reader: FeatureReader,
        queries: Sequence[Query],
        size: int,
        feedback: Feedback,
        settings: RankingSettings,
        reading: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`queries` holds the report's own query, then one for each other wording of the behaviour.

        Each spell of reading runs inside `reading()`, which can show its progress.
        """
        self._build, self.shortlist, self._reader, self._size = build, shortlist, reader, size
        self.feedback, self._settings, self._reading = feedback, settings, reading
        self._signals = [AnyWording([signal(query) for query in queries]) for signal in SIGNALS]
        self._background = Table.of(self._signals, queries[0].background)
        self._texts: dict[str, str] = {}
        self._tables: list[Table] = []
        self._copies: Counter[str] = Counter()
        self._near_copies = NearCopies()

    def read_leading(self, limit: int | None = None) -> ScoredCandidates:
        """Reads the most promising documents. With a `limit`, reads up to it while it keeps finding more."""
        settings, shortlist = self._settings, self.shortlist
        with self._reading():
            if not self._texts:
                planned = shortlist.most_promising[: settings.read_first + settings.patience]
                _announce_if_long(self._build, self._reader, planned)
            reviewed = [key for key in self.feedback.reviewed if key in shortlist.screenings]
            batch = self._unread([*reviewed, *self._unread(shortlist.most_promising)[: settings.read_first]])
            last_find = len(self._texts) + settings.read_first
            while True:
                found, count = self._read(batch), len(self._texts)
                new = slice(count - len(batch), count)
                new_leaders = int(found.is_leader[new].sum())
                # Where nearly all that was read teaches the same, the cut cannot yet be seen.
                is_saturated = 2 * found.has_same_reply[new].sum() > len(batch)
                if limit and (new_leaders or is_saturated):
                    last_find = max(last_find, count)
                is_clear = count > last_find and found.undecided < settings.most_undecided
                if is_clear or count >= last_find + settings.patience:
                    return found
                if limit and count >= limit:
                    return replace(found, is_unfinished=True)

                step = min(max(settings.read_at_once, count // 4), (limit or settings.read_at_most) - count)
                keeps_finding = bool(
                    limit and (is_saturated or new_leaders >= settings.read_on_above * len(batch))
                )
                room = self._size - len(shortlist.screenings)
                self._widen(found, min(step, room) if room > 0 else step * keeps_finding)
                if not (batch := self._unread(shortlist.most_promising)[:step]):
                    return found

    def read_marked(self, keys: list[str]) -> ScoredCandidates:
        """Also reads these documents, which have the leaders' mark."""
        with self._reading():
            self.shortlist.add(MARK, keys)
            return self._read(self._unread(keys))

    def _unread(self, keys: Iterable[str]) -> list[str]:
        return [key for key in dict.fromkeys(keys) if key not in self._texts]

    def _read(self, batch: list[str]) -> ScoredCandidates:
        stored = self._build.documents(batch)
        documents = {document.content_hash: document for document in stored}
        self._copies.update(document.content_hash for document in stored)
        self._texts |= {key: documents[key].text for key in batch}
        for key in batch:
            self._near_copies.add(documents[key].parts)
        if contents := {key: documents[key].parts for key in batch}:
            features = _read_documents(self._reader, self.shortlist.screener, contents)
            self._tables += map(partial(Table.of, self._signals), features)
        keys, settings = list(self._texts), self._settings
        counts = np.array([self._copies[key] for key in keys], float)
        table, families = Table.joining(self._tables), self._near_copies.families
        evidence = Evidence(table, self._background, counts, families)
        ranking = self.feedback.steer(keys, evidence, rank(evidence, settings), settings)
        return ScoredCandidates(keys, evidence, ranking, settings)

    def _widen(self, found: ScoredCandidates, count: int) -> None:
        best_first = np.argsort(-found.ranking.scores)[: found.is_leader.sum()]
        if leaders := [found.keys[row] for row in best_first]:  # A review may have rejected them all.
            self.shortlist.widen(leaders, [self._texts[key] for key in leaders], count)


def _read_documents(
    reader: FeatureReader, screener: Screener, contents: Contents, reply_tokens: int | None = None
) -> Iterator[list[DocumentFeatures]]:
    """Yields features in chunks. Use `map` on it: a loop variable would hold one while the next is read."""
    passages = iter(torch.from_numpy(screener.passages(list(contents))))

    def with_passages(features: list[DocumentFeatures]) -> list[DocumentFeatures]:
        return [replace(it, passage=next(passages)) for it in features]

    return map(with_passages, reader.read_documents(list(contents.values()), reply_tokens))


def _announce_if_long(build: Build, reader: FeatureReader, keys: list[str]) -> None:
    contents = {document.content_hash: document.parts for document in build.documents(keys)}
    if (seconds := reader.forecast(list(contents.values()))) >= LONG_SECONDS:
        logger.warning(LONG_READING, len(keys), rough_duration(seconds))
