"""The replies of a corpus, as the runs of tokens that were in the loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from attribution.core.errors import InputError
from attribution.corpus.document import Part
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence
from attribution.tokenization.truncation import kept_positions

LONGEST_READ = 100_000
NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Reply:
    """One unbroken run of trained tokens."""

    sequence: TokenSequence
    """The whole tokenised part that contains the reply."""
    start: int
    ids: list[int]
    was_cut: bool
    part: Part


def trained_replies(encoder: Encoder, part: Part) -> Iterator[Reply]:
    try:
        sequence, start = encoder.encode_whole(part.body, replies_only=True, enough=LONGEST_READ), 0
    except InputError:  # The template refuses it, so no trainer can have used it.
        return
    kept = kept_positions(sequence, encoder.settings)
    for trained, run in groupby(sequence.weights if kept else [], bool):
        end = start + len(list(run))
        # With no prompt before it, this is a whole conversation or a packed block, and not a reply.
        if trained and start > 1:
            was_cut = end - 1 not in kept
            yield Reply(sequence, start, sequence.ids[start:end], was_cut, part)
        start = end
