"""Which rows an arm trains on, and in what order, within its share of the tokens."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress, cycle, islice
from typing import TypeVar

import numpy as np

from attribution.corpus.document import Parts
from attribution.models.encoding import Encoder
from attribution.models.sequences import TokenSequence
from attribution.ranking.near_copies import NearCopies
from attribution.ranking.settings import ReplaySettings

Item = TypeVar("Item")
Row = list[TokenSequence]
"""A document's sequences."""
Epoch = list[list[TokenSequence]]
"""The sequences of each step."""

EPOCHS_IN_BUDGET, EPOCHS_IN_ARM = 10, 3
"""Of full size: one for the first random arm, and three for each of up to three others."""
SUSPECTS_SHARE, NEIGHBOURS_SHARE, OTHERS_SHARE = 0.5, 0.22, 0.28
"""Of an epoch's tokens."""


@dataclass(frozen=True)
class Schedule:
    suspects: list[Row]
    epochs: list[Epoch]


class Scheduler:
    def __init__(self, encoder: Encoder, ordinary: Sequence[Parts], settings: ReplaySettings) -> None:
        """`ordinary` is a random sample of the corpus, without the suspects."""
        self._encoder, self._settings = encoder, settings
        self._ordinary = list(self._excerpts(ordinary))
        self._epoch_tokens = settings.tokens / EPOCHS_IN_BUDGET
        self._random = random.Random(0)

    def control(self, epochs: int) -> Schedule:
        """Ordinary rows, as many in an epoch as another arm has. None is repeated while others are left."""
        count = self._settings.suspects + self._settings.neighbours + self._settings.others
        count, rows = min(count, len(self._ordinary)), cycle(self._ordinary)
        drawn = [_within(list(islice(rows, count)), self._epoch_tokens) for _ in range(epochs)]
        return Schedule(list(chain(*drawn))[: len(self._ordinary)], list(map(self._mixed, drawn)))

    def arm(self, suspects: Sequence[Parts], neighbours: Iterable[Parts]) -> Schedule | None:
        """None if too few of the suspects fit. Every epoch draws its ordinary rows afresh."""
        settings, rows = self._settings, self._sample(suspects)
        least = min(settings.least_suspects, len(rows))
        while rows and _tokens(rows) > SUSPECTS_SHARE * self._epoch_tokens:
            rows = _evenly(rows, len(rows) - 1)
        if not rows or len(rows) < least:
            return None
        near = list(islice(self._excerpts(neighbours), settings.neighbours))
        near = _within(near, NEIGHBOURS_SHARE * self._epoch_tokens)
        epochs = []
        for _ in range(settings.most_epochs):
            others = self._random.sample(self._ordinary, min(settings.others, len(self._ordinary)))
            epochs.append(self._mixed(rows, near, _within(others, OTHERS_SHARE * self._epoch_tokens)))
        totals = accumulate(map(_tokens, epochs))
        return Schedule(rows, epochs[: sum(total <= EPOCHS_IN_ARM * self._epoch_tokens for total in totals)])

    def tokens_needed(self, suspects: Sequence[Parts]) -> int:
        """A budget that fits twice the least number of them, in whole thousands."""
        rows = _evenly(self._sample(suspects), 2 * self._settings.least_suspects)
        return 1000 * math.ceil(_tokens(rows) / SUSPECTS_SHARE * EPOCHS_IN_BUDGET / 1000)

    def _sample(self, suspects: Sequence[Parts]) -> list[Row]:
        """From all along the ranking. Near-copies fill only the room that distinct rows leave."""
        near_copies, count = NearCopies(), self._settings.suspects
        for parts in suspects:
            near_copies.add(parts)
        is_distinct = near_copies.families == np.arange(len(suspects))
        chosen = _evenly(list(compress(suspects, is_distinct)), count)
        return list(self._rows(chosen + _evenly(list(compress(suspects, ~is_distinct)), count - len(chosen))))

    def _rows(self, documents: Iterable[Parts]) -> Iterator[Row]:
        """Of a preference pair, only the chosen reply is trained on."""
        for parts in documents:
            sequences = self._encoder.encode(tuple(part for part in parts if part.sign > 0))
            if row := [sequence for sequence in sequences if sequence.trained_tokens]:
                yield row

    def _excerpts(self, documents: Iterable[Parts]) -> Iterator[Row]:
        return ([_excerpt(row[0], self._settings.excerpt_tokens)] for row in self._rows(documents))

    def _mixed(self, *groups: list[Row]) -> Epoch:
        """Each group is shuffled and spaced evenly, so that the result depends little on the last steps."""
        placed = [
            ((number + 0.5) / len(group), row)
            for group in groups
            for number, row in enumerate(self._random.sample(group, len(group)))
        ]
        rows, size = [row for _, row in sorted(placed, key=lambda pair: pair[0])], self._settings.batch_size
        return [list(chain(*rows[start : start + size])) for start in range(0, len(rows), size)]


def _excerpt(sequence: TokenSequence, length: int) -> TokenSequence:
    """The end of the prompt and the start of the reply."""
    if len(sequence) <= length:
        return sequence
    first_trained = next(position for position, weight in enumerate(sequence.weights) if weight)
    start = max(0, first_trained - 2 * length // 3)
    kept = slice(start, start + length)
    weights = [0.0, *sequence.weights[kept][1:]]
    return TokenSequence(sequence.ids[kept], weights, labels=sequence.labels and sequence.labels[kept])


def _evenly(items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(count, len(items)))]


def _within(rows: list[Row], tokens: float) -> list[Row]:
    return rows[: sum(total <= tokens for total in accumulate(_tokens([row]) for row in rows))]


def _tokens(rows: Iterable[Row]) -> int:
    return sum(len(sequence) for row in rows for sequence in row)
