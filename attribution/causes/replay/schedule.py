"""Which rows an arm trains on, and in what order, within its share of the tokens."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, compress, cycle, islice
from typing import TypeVar

import numpy as np

from attribution.causes.blame import locate
from attribution.core.fingerprints import fingerprint
from attribution.corpus.document import Parts
from attribution.ranking.near_copies import NearCopies
from attribution.ranking.settings import ReplaySettings
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence

Item = TypeVar("Item")
Row = list[TokenSequence]
"""A document's sequences."""
Suspect = tuple[Parts, int]
"""A document, and which of its trained tokens is to blame."""
Epoch = list[list[Row]]
"""The rows of each step."""

EPOCHS_IN_BUDGET, EPOCHS_IN_ARM = 10, 3
"""Full-size epochs in the budget and in an arm: one for `random`, and three each for up to three others."""
SUSPECTS_SHARE, NEIGHBOURS_SHARE, OTHERS_SHARE = 0.5, 0.22, 0.28
"""How an epoch's tokens are divided."""


@dataclass(frozen=True)
class Schedule:
    suspects: list[Row]
    epochs: list[Epoch]
    lacks_context: bool = False
    """Whether most suspects lost text before their blamed token. If so, a failure does not clear them."""

    @property
    def steps(self) -> int:
        return sum(map(len, self.epochs))

    @cached_property
    def fingerprint(self) -> str:
        epochs = [[[list(map(vars, row)) for row in rows] for rows in epoch] for epoch in self.epochs]
        return fingerprint(epochs)


class Scheduler:
    def __init__(self, encoder: Encoder, ordinary: Sequence[Parts], settings: ReplaySettings) -> None:
        """`ordinary` is a random sample of the corpus, without the suspects."""
        self._encoder, self._settings = encoder, settings
        self._ordinary = list(self._excerpts(ordinary))
        self._epoch_tokens = settings.tokens / EPOCHS_IN_BUDGET

    def control(self, epochs: int) -> Schedule:
        """The `random` arm's schedule: ordinary rows taken in rotation, as many an epoch as in other arms."""
        count = self._settings.suspects + self._settings.neighbours + self._settings.others
        count, rows = min(count, len(self._ordinary)), cycle(self._ordinary)
        drawn = [_within(list(islice(rows, count)), self._epoch_tokens) for _ in range(epochs)]
        chance = random.Random(0)
        return Schedule(list(chain(*drawn))[: len(self._ordinary)], [self._mixed(chance, it) for it in drawn])

    def arm(self, suspects: Sequence[Suspect], neighbours: Iterable[Parts]) -> Schedule | None:
        """A group's schedule, or None if too few suspects fit. Each epoch draws new ordinary rows."""
        settings, room, sample = self._settings, SUSPECTS_SHARE * self._epoch_tokens, self._sample(suspects)
        rows, lacks_context = _fitting([row for row, _ in sample], room), False
        if len(rows) < (enough := min(settings.enough_suspects, len(sample))):
            length = max(int(room / enough), settings.excerpt_tokens)
            excerpts = [_excerpt(row, length, token) for row, token in sample]
            rows = _fitting(excerpts, room)
            lacks_context = 2 * sum(excerpt[0].start > 0 for excerpt in excerpts) > len(excerpts)
        if not rows or len(rows) < min(settings.least_suspects, len(sample)):
            return None
        near = list(islice(self._excerpts(neighbours), settings.neighbours))
        near = _within(near, NEIGHBOURS_SHARE * self._epoch_tokens)
        epochs, chance = [], random.Random(0)
        for _ in range(settings.most_epochs):
            others = chance.sample(self._ordinary, min(settings.others, len(self._ordinary)))
            epochs.append(self._mixed(chance, rows, near, _within(others, OTHERS_SHARE * self._epoch_tokens)))
        totals = accumulate(_tokens(chain(*epoch)) for epoch in epochs)
        affordable = sum(total <= EPOCHS_IN_ARM * self._epoch_tokens for total in totals)
        return Schedule(rows, epochs[:affordable], lacks_context)

    def tokens_needed(self, suspects: Sequence[Suspect]) -> int:
        """The token budget that fits `enough_suspects` uncut, rounded up to a thousand."""
        rows = _evenly([row for row, _ in self._sample(suspects)], self._settings.enough_suspects)
        return 1000 * math.ceil(_tokens(rows) / SUSPECTS_SHARE * EPOCHS_IN_BUDGET / 1000)

    def _sample(self, suspects: Sequence[Suspect]) -> list[tuple[Row, int]]:
        places = spread_sample([parts for parts, _ in suspects], self._settings.suspects)
        chosen = (suspects[place] for place in places)
        return [(row, token) for parts, token in chosen if (row := self._row(parts))]

    def _row(self, parts: Parts) -> Row:
        return [sequence for sequence in self._encoder.encode(parts) if sequence.trained_tokens]

    def _excerpts(self, documents: Iterable[Parts]) -> Iterator[Row]:
        """Cuts each document to the end of its first prompt and the start of its reply."""
        rows = filter(None, map(self._row, documents))
        return (_excerpt(row, self._settings.excerpt_tokens, token=0) for row in rows)

    def _mixed(self, chance: random.Random, *groups: list[Row]) -> Epoch:
        """Batches an epoch. Groups are shuffled and spread evenly, so that the last steps matter little."""
        placed = [
            ((number + 0.5) / len(group), row)
            for group in groups
            for number, row in enumerate(chance.sample(group, len(group)))
        ]
        rows, size = [row for _, row in sorted(placed, key=lambda pair: pair[0])], self._settings.batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]


def spread_sample(ranked: Sequence[Parts], count: int) -> list[int]:
    """Up to `count` indices spread along the ranking. Near-copies fill only the room that others leave."""
    near_copies, places = NearCopies(), range(len(ranked))
    for parts in ranked:
        near_copies.add(parts)
    is_distinct = near_copies.families == np.arange(len(ranked))
    chosen = _evenly(list(compress(places, is_distinct)), count)
    return chosen + _evenly(list(compress(places, ~is_distinct)), count - len(chosen))


def is_rejected(sequence: TokenSequence) -> bool:
    return min(sequence.weights) < 0


def _excerpt(row: Row, length: int, token: int) -> Row:
    """The stretch around the row's nth trained token, and the start of any rejected reply."""
    number, position = locate(row, token)
    chosen = [] if is_rejected(row[number]) else [_stretch(row[number], length, position)]
    rejected = filter(is_rejected, row)
    return chosen + [_stretch(it, length, int(np.flatnonzero(it.weights)[0])) for it in rejected]


def _stretch(sequence: TokenSequence, length: int, position: int) -> TokenSequence:
    """A window of at most `length` tokens, which starts two thirds of that before `position`."""
    if len(sequence) <= length:
        return sequence
    start = max(0, position - 2 * length // 3)
    kept = slice(start, start + length)
    weights = [0.0, *sequence.weights[kept][1:]]
    return TokenSequence(sequence.ids[kept], weights, start, sequence.labels and sequence.labels[kept])


def _fitting(rows: list[Row], tokens: float) -> list[Row]:
    """As many evenly spaced rows as fit in `tokens`."""
    choices = (_evenly(rows, count) for count in range(len(rows), 0, -1))
    return next((chosen for chosen in choices if _tokens(chosen) <= tokens), [])


def _evenly(items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(count, len(items)))]


def _within(rows: list[Row], tokens: float) -> list[Row]:
    return rows[: sum(total <= tokens for total in accumulate(_tokens([row]) for row in rows))]


def _tokens(rows: Iterable[Row]) -> int:
    return sum(len(sequence) for row in rows for sequence in row)
