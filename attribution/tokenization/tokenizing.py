"""Text to tokens with their places in it, a piece at a time: a tokenizer needs 200 bytes a character."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

Span = tuple[int, int]
PIECE = 2**17
OVERLAP = 2**10
"""Characters read on either side of a piece, so that its edges are split as they are in the whole text."""


@dataclass(frozen=True)
class Tokenized:
    ids: list[int] = field(default_factory=list)
    starts: "array[int]" = field(default_factory=lambda: array("q"))
    ends: "array[int]" = field(default_factory=lambda: array("q"))

    def add(self, token: int, start: int, end: int) -> None:
        self.ids.append(token)
        self.starts.append(start)
        self.ends.append(end)

    def overlapping(self, span: Span) -> range:
        """Tokens by overlap, since the token for a word usually starts at the space before it."""
        return range(bisect_right(self.ends, span[0]), bisect_left(self.starts, span[1]))


def tokenize(tokenizer: Any, text: str, add_special_tokens: bool, enough: int | None = None) -> Tokenized:
    """All of the text's tokens, or at least the first `enough`."""
    tokens = Tokenized()
    for first in range(0, len(text) or 1, PIECE):
        lead, stop = max(0, first - OVERLAP), first + PIECE
        encoded = tokenizer(
            text[lead : stop + OVERLAP],
            add_special_tokens=add_special_tokens,
            return_offsets_mapping=True,
            verbose=False,
        )
        reached = 0
        for token, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            # Added tokens have the offset (0, 0); give them their neighbour's, so that offsets stay sorted.
            start, reached = start if end else reached, max(reached, end)
            if first <= lead + start and (lead + start < stop or stop >= len(text)):
                tokens.add(token, lead + start, lead + reached)
        if enough and len(tokens.ids) > enough:
            break
    return tokens


def tokenize_apart(tokenizer: Any, text: str, breaks: Iterable[int], enough: int | None = None) -> Tokenized:
    """As trainers do that tokenise each turn alone. Some tokenizers then put a space before each."""
    tokens = Tokenized()
    for first, stop in pairwise(sorted({0, len(text), *(place for place in breaks if place < len(text))})):
        piece = tokenize(tokenizer, text[first:stop], False, enough)
        for token, start, end in zip(piece.ids, piece.starts, piece.ends, strict=True):
            tokens.add(token, first + start, first + end)
        if enough and len(tokens.ids) > enough:
            break
    return tokens
