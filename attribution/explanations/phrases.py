"""The phrases of the replies that training made likely."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from statistics import fmean
from typing import NamedTuple

from attribution.behaviour.tokens import Behaviour
from attribution.explanations.themes import Theme
from attribution.nla.wording import PIECE, pieces_of, words_of
from attribution.tokenization.encoding import Encoder

CLOSING = re.compile(r"[)\]}”]*")
MOST_PIECES = 16
PIECE_COST = 0.5
"""Nats that a piece must gain to be worth its place in a phrase."""
LEAST_GAIN = 3.0
"""Nats that a whole phrase must gain, net of its pieces' cost."""
PEAK_COST, MOST_PEAKS = 6.0, 3
"""With no shared phrase: a far higher cost per piece, which isolates each example's peak; and peaks shown."""


class _Use(NamedTuple):
    """One occurrence of a phrase."""

    example: int
    pieces: range
    text: str
    first_token: str
    tuned: float
    base: float
    """The log-probabilities of its tokens, summed."""

    def worth(self, cost: float = PIECE_COST) -> float:
        return self.tuned - self.base - cost * len(self.pieces)

    def overlaps(self, other: "_Use") -> bool:
        return self.example == other.example and bool(set(self.pieces) & set(other.pieces))


def raised_phrase(behaviours: Sequence[Behaviour], encoder: Encoder) -> list[Theme]:
    """A theme of the shared phrase that gained most, or else of a few examples' highest-gain words."""
    uses = [_uses(number, behaviour, encoder) for number, behaviour in enumerate(behaviours)]
    if shared := _shared_phrases(uses):
        return [_theme([phrase[0] for phrase in shared], " … ", shared[0])]
    peaks = [max(own, key=lambda use: use.worth(PEAK_COST)) for own in uses if own]
    peaks = [use for use in peaks if use.worth() >= LEAST_GAIN]
    return [_theme(peaks[:MOST_PEAKS], ", ", peaks)] if 2 * len(peaks) > len(behaviours) else []


def _shared_phrases(uses: Sequence[list[_Use]]) -> list[list[_Use]]:
    """The best shared phrase and at most one disjoint runner-up, each as one use per example, in any case."""
    best: dict[tuple[str, ...], dict[int, _Use]] = defaultdict(dict)
    for use in chain.from_iterable(sorted(own, key=_Use.worth) for own in uses):
        best[pieces_of(use.text)][use.example] = use
    found = [
        list(phrase.values())
        for phrase in best.values()
        if 2 * len(phrase) > len(uses) and fmean(map(_Use.worth, phrase.values())) >= LEAST_GAIN
    ]
    # In effect the count is squared: a phrase in all examples is likelier the behaviour than one in two.
    found.sort(key=lambda phrase: -len(phrase) * sum(map(_Use.worth, phrase)))
    seconds = (
        phrase
        for phrase in found[1:]
        if len(phrase) >= len(found[0])
        and words_of(phrase[0].text)
        and not any(use.overlaps(taken) for use in phrase for taken in found[0])
    )
    return [*found[:1], *islice(seconds, 1)]


def _theme(shown: Sequence[_Use], separator: str, counted: Sequence[_Use]) -> Theme:
    ordered = sorted(shown, key=lambda use: use.pieces.start)
    return Theme(
        word=separator.join(dict.fromkeys(" ".join(use.text.split()) for use in ordered)),
        method="raised words",
        share=fmean(math.exp(use.tuned) for use in counted),
        base_share=fmean(math.exp(use.base) for use in counted),
        examples=len(counted),
        before_reply=False,
        first_token=ordered[0].first_token,
    )


def _uses(number: int, behaviour: Behaviour, encoder: Encoder) -> list[_Use]:
    if not behaviour.base:
        return []
    positions, every = behaviour.transcript.behaviour, encoder.tokens(behaviour.transcript.ids)
    tokens = [every[position] for position in positions]
    text = "".join(tokens)
    pieces = list(PIECE.finditer(text))
    # A token belongs to the piece that its text begins in or before. A character's first bytes have no text.
    starts, ends = [0, *accumulate(map(len, tokens))][:-1], [piece.end() for piece in pieces]
    closed = [match.end() for end in ends if (match := CLOSING.match(text, end))]
    firsts = [0, *(bisect_left(starts, end) for end in ends)]
    tuned, base = ([0.0, *(-it.surprise.cumsum(0)).tolist()] for it in (behaviour.tuned, behaviour.base))
    return [
        _Use(
            number,
            range(first, stop),
            text[pieces[first].start() : closed[stop - 1]],
            tokens[firsts[first]],
            tuned[firsts[stop]] - tuned[firsts[first]],
            base[firsts[stop]] - base[firsts[first]],
        )
        for first in range(len(pieces))
        if firsts[first] < firsts[first + 1]
        for stop in range(first + 1, min(first + MOST_PIECES, len(pieces)) + 1)
        if stop == len(pieces) or firsts[stop] < firsts[stop + 1]
    ]
