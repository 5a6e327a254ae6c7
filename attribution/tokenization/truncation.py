"""What a trainer does with a sequence that is longer than its maximum length."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from attribution.core.settings import LossSettings, TrainOn
from attribution.tokenization.sequences import TokenSequence


@dataclass(frozen=True)
class Uncut(TokenSequence):
    """A sequence with what decides its cut, where its length alone does not."""

    replies: tuple[range, ...] = ()
    shortfall: int = 0
    """How much longer the other half of its pair is."""


class _Places(tuple[int, ...]):
    """Rising, so that they are searched as quickly as a range."""

    def __contains__(self, place: Any) -> bool:
        return (index := bisect_left(self, place)) < len(self) and self[index] == place


def paired(halves: Sequence[TokenSequence]) -> list[TokenSequence]:
    """A chosen and a rejected sequence, each to be cut as the longer is."""
    longest = max(map(len, halves))
    return [replace(Uncut(**vars(half)), shortfall=longest - len(half)) for half in halves]


def kept_positions(whole: TokenSequence, settings: LossSettings) -> Sequence[int]:
    """The places of the tokens that training saw."""
    places, length = range(len(whole)), settings.max_length
    uncut = whole if isinstance(whole, Uncut) else Uncut(**vars(whole))
    if length is None or len(whole) + uncut.shortfall <= length:
        return places
    if settings.overlong == "drop":
        return places[:0]
    if settings.overlong == "share" and uncut.replies:
        return _shared(uncut, length, settings.train_on)
    return places[-length:] if settings.overlong == "keep_end" else places[:length]


def truncate(whole: TokenSequence, settings: LossSettings) -> TokenSequence:
    kept = kept_positions(whole, settings)
    if len(kept) == len(whole):
        return whole
    if not kept:  # Still a sequence, for the stages that read one, but with nothing to learn from.
        return whole.cut(1).scaled(0)
    return replace(
        whole,
        ids=[whole.ids[place] for place in kept],
        weights=[whole.weights[place] for place in kept],
        labels=whole.labels and [whole.labels[place] for place in kept],
    )


def _shared(whole: Uncut, room: int, train_on: TrainOn) -> _Places:
    """LLaMA-Factory's cut. The first exchange that does not fit keeps the start of both its halves.

    All that precedes a completion is one prompt. If only the last reply is trained, the cut goes backwards.
    """
    replies = whole.replies[-1:] if train_on == "completion" else whole.replies
    stops = [*(reply.stop for reply in replies[:-1]), len(whole)]
    exchanges = list(zip([0, *stops[:-1]], (reply.start for reply in replies), stops, strict=True))
    kept: list[range] = []
    for first, middle, stop in reversed(exchanges) if train_on == "last" else exchanges:
        prompt, reply = _divide(room, middle - first, stop - middle + whole.shortfall * (stop == len(whole)))
        kept += [range(first, middle)[:prompt], range(middle, stop)[:reply]]
        if (room := room - prompt - reply) <= 0:
            break
    return _Places(sorted(chain(*kept)))


def _divide(room: int, prompt: int, reply: int) -> tuple[int, int]:
    """One that needs less than half of the room is kept whole. Otherwise they share it in proportion."""
    if 2 * reply >= room:
        reply = min(reply, room - prompt if 2 * prompt < room else int(room * (reply / (prompt + reply))))
    return min(prompt, room - reply), reply
