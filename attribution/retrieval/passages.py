"""Splits a document into passages to embed. They cover all its text, up to `LONGEST_TURN` of each turn."""

from collections.abc import Iterator

from attribution.corpus.document import Parts, Turn
from attribution.models.embedder import Embedder

SPARE_TOKENS = 4
"""Room for the embedder's own special tokens."""
OVERLAP = 1 / 8
LONGEST_TURN = 500_000
"""Characters embedded of one turn: about a book. More would take hours and gigabytes for one document."""


def document_passages(parts: Parts, embedder: Embedder) -> list[str]:
    passages = [passage for part in parts for passage in turn_passages(part.body.turns, embedder)]
    return list(dict.fromkeys(passages)) or [""]


def turn_passages(turns: list[Turn], embedder: Embedder) -> list[str]:
    """One passage for each exchange, or several where it overflows the embedder's window."""
    passages: list[str] = []
    room = 0
    for turn in turns:
        for piece, tokens in _pieces(turn.text[:LONGEST_TURN], embedder):
            if tokens > room:
                passages.append("")
                room = embedder.window
            passages[-1] += f"{piece}\n"
            room -= tokens
        if turn.role in ("assistant", "system"):
            room = 0
    return [passage.strip() for passage in passages]


def _pieces(text: str, embedder: Embedder) -> Iterator[tuple[str, int]]:
    starts = embedder.token_starts(text)
    size = max(1, embedder.window - SPARE_TOKENS)
    overlap = int(size * OVERLAP)
    bounds = [0, *starts[1:], len(text)]
    for first in range(0, max(len(starts) - overlap, bool(starts)), size - overlap):
        last = min(first + size, len(starts))
        yield text[bounds[first] : bounds[last]], last - first + SPARE_TOKENS
