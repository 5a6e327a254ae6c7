"""What a trainer does with a sequence that is longer than its maximum length."""

from collections.abc import Sequence
from dataclasses import replace

from attribution.core.settings import LossSettings
from attribution.models.sequences import TokenSequence


def kept_positions(whole: TokenSequence, settings: LossSettings) -> Sequence[int]:
    """The places of the tokens that training saw."""
    places, length = range(len(whole)), settings.max_length
    if length is None or len(whole) <= length:
        return places
    if settings.overlong == "drop":
        return places[:0]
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
