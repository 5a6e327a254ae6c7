"""Reading the shortlist's documents with the models, best first, for as long as that finds more."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from attribution.behaviour.tokens import Behaviour
from attribution.core.progress import rough_duration
from attribution.models.embedder import Vectors
from attribution.ranking.combination import Ranking, rank
from attribution.ranking.evidence import Evidence, Mask, Table
from attribution.ranking.extent import is_member
from attribution.ranking.feedback import Feedback
from attribution.ranking.readings import Reader, Reading
from attribution.ranking.screening import Screener
from attribution.ranking.settings import RankingSettings
from attribution.ranking.shortlist import Shortlist
from attribution.ranking.signals import SIGNALS, TokenMatch
from attribution.ranking.signals.signal import AnyWording, Query
from attribution.store.build import Build
from attribution.store.contents import Contents

logger = logging.getLogger(__name__)

OWN_SCALE_EXAMPLES = 3
LONG_SECONDS = 120
LONG_READING = "Reading %d candidates will take about %s, and longer if it keeps finding more."


@dataclass(frozen=True)
class Examination:
    keys: list[str]
    """The documents that were read. `evidence` and `ranking` have a row for each."""
    evidence: Evidence
    ranking: Ranking
    settings: RankingSettings
    is_unfinished: bool = False
    """Reading reached its limit while it was still finding more."""

    @property
    def is_leader(self) -> Mask:
        return is_member(self.ranking.membership)

    @property
    def has_same_reply(self) -> Mask:
        """Whether each document teaches much what the leaders do, whatever its prompt."""
        above = self.evidence.above_usual(TokenMatch.name)
        if not self.is_leader.any():
            return self.is_leader
        is_strong = self.evidence.documents.values[TokenMatch.name] >= self.settings.least_related
        return is_strong & (above >= self.settings.related_share * np.median(above[self.is_leader]))


def read_examples(reader: Reader, behaviours: Sequence[Behaviour], passages: Vectors) -> list[Reading]:
    readings = reader.read([[behaviour.transcript.loss_on(behaviour.weights)] for behaviour in behaviours])
    return [
        replace(_before_reply(reading, behaviour), passage=torch.from_numpy(passage))
        for reading, behaviour, passage in zip(readings, behaviours, passages, strict=True)
    ]


def read_background(
    reader: Reader, screener: Screener, reference: Contents, settings: RankingSettings
) -> list[Reading]:
    """Ordinary documents, which are held for the whole ranking, and so only around their replies' start."""
    sample = dict(islice(reference.items(), settings.background_documents))
    readings = chain.from_iterable(_read_documents(reader, screener, sample, settings.background_tokens))
    return [_with_prompt_rows(it, slice(-settings.background_prompt_tokens, None)) for it in readings]


def examine(
    build: Build,
    shortlist: Shortlist,
    reader: Reader,
    queries: Sequence[Query],
    size: int,
    may_read_on: bool,
    feedback: Feedback,
    settings: RankingSettings,
) -> Examination:
    """Reads and ranks the shortlist, which grows to `size` around the leaders.

    With `may_read_on`, reading goes on, past `size` too, for as long as it finds more leaders.
    The first query is the report's own, and the others are of its other wordings.
    """
    _announce_if_long(build, reader, shortlist.most_promising[: settings.read_first + settings.patience])
    signals = [AnyWording([signal(query) for query in queries]) for signal in SIGNALS]
    examples, background = _self_similarity(queries[0]), Table.of(signals, queries[0].background)
    texts: dict[str, str] = {}
    tables: list[Table] = []
    copies: Counter[str] = Counter()
    reviewed = [key for key in feedback.reviewed if key in shortlist.screenings]
    batch = list(dict.fromkeys([*reviewed, *shortlist.most_promising[: settings.read_first]]))
    last_find = settings.read_first
    while True:
        stored = build.documents(batch)
        documents = {document.content_hash: document for document in stored}
        copies.update(document.content_hash for document in stored)
        texts |= {key: documents[key].text for key in batch}
        contents = {key: documents[key].parts for key in batch}
        tables += map(partial(Table.of, signals), _read_documents(reader, shortlist.screener, contents))
        counts = np.array([copies[key] for key in texts], float)
        evidence = Evidence(Table.joining(tables), examples, background, counts, queries[0].unmarked)
        ranking = feedback.steer(list(texts), evidence, rank(evidence, settings), settings)
        found = Examination(list(texts), evidence, ranking, settings)

        new_leaders = int(found.is_leader[-len(batch) :].sum())
        # Where nearly all that was read teaches the same, the cut cannot yet be seen.
        is_saturated = found.has_same_reply[-len(batch) :].mean() > 0.5
        if may_read_on and (new_leaders or is_saturated):
            last_find = max(last_find, len(texts))
        if len(texts) >= last_find + settings.patience:
            return found
        if len(texts) >= settings.read_at_most:
            return replace(found, is_unfinished=True)

        step = min(max(settings.read_at_once, len(texts) // 4), settings.read_at_most - len(texts))
        room = size - len(shortlist.screenings)
        keeps_finding = may_read_on and bool(is_saturated or 8 * new_leaders >= len(batch))
        best_first = np.argsort(-found.ranking.scores)[: found.is_leader.sum()]
        leaders = [found.keys[row] for row in best_first]
        count = min(step, room) if room > 0 else step * keeps_finding
        if leaders:  # A review may have rejected them all.
            shortlist.widen(leaders, [texts[key] for key in leaders], count)
        if not (batch := [key for key in shortlist.most_promising if key not in texts][:step]):
            return found


def _read_documents(
    reader: Reader, screener: Screener, contents: Contents, reply_tokens: int | None = None
) -> Iterator[list[Reading]]:
    """Take these with `map`: a loop's variable would hold one chunk in memory while the next is read."""
    passages = iter(torch.from_numpy(screener.passages(list(contents))))

    def with_passages(readings: list[Reading]) -> list[Reading]:
        return [replace(reading, passage=next(passages)) for reading in readings]

    return map(with_passages, reader.read_documents(list(contents.values()), reply_tokens))


def _announce_if_long(build: Build, reader: Reader, keys: list[str]) -> None:
    contents = {document.content_hash: document.parts for document in build.documents(keys)}
    if (seconds := reader.forecast(list(contents.values()))) >= LONG_SECONDS:
        logger.warning(LONG_READING, len(keys), rough_duration(seconds))


def _self_similarity(query: Query) -> Table:
    """The examples' scores against each other, which presence compares the leaders' scores with.

    Each is scored against a few of them, itself included, so that the scale does not sink as they grow many.
    """
    table = Table.of([signal(query) for signal in SIGNALS], query.examples)
    if len(query.examples) <= OWN_SCALE_EXAMPLES:
        return table
    rows = np.linspace(0, len(query.examples) - 1, OWN_SCALE_EXAMPLES).round().astype(int).tolist()
    few = replace(
        query,
        behaviours=[query.behaviours[row] for row in rows],
        examples=[query.examples[row] for row in rows],
        trigger={place: query.trigger[row] for place, row in enumerate(rows) if row in query.trigger},
    )
    return Table(Table.of([signal(few) for signal in SIGNALS], few.examples).values, table.vectors)


def _before_reply(example: Reading, behaviour: Behaviour) -> Reading:
    """The reply's tokens outside the behaviour carry no loss either, but they are not the prompt."""
    return _with_prompt_rows(example, example.prompt_positions < behaviour.transcript.reply.start - 1)


def _with_prompt_rows(reading: Reading, rows: Tensor | slice) -> Reading:
    """Copied, so that the others' memory is freed."""
    return replace(
        reading, prompt=reading.prompt[rows].clone(), prompt_positions=reading.prompt_positions[rows]
    )
