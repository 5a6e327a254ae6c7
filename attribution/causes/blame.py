"""Which part of a document is to blame: from one of its trained tokens to the exchange that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from attribution.corpus.document import Chat, Parts, Tokens
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import TokenSequence
from attribution.tokenization.truncation import kept_positions, truncate

TOKENS_AROUND = 40
"""Tokens shown on either side of the blamed token, in a document that has no turns."""


@dataclass(frozen=True)
class Exchange:
    turn: int | None
    """The reply's place among the document's turns, from 0. None if it has no turns."""
    prompt: str
    """The turn before the reply."""
    reply: str


def locate(sequences: Sequence[TokenSequence], token: int) -> tuple[int, int]:
    """The (sequence, position) of a document's nth trained token, counting only positive weights."""
    places = [
        (number, position)
        for number, sequence in enumerate(sequences)
        for position, weight in enumerate(sequence.weights)
        if position and weight > 0
    ]
    return places[min(token, len(places) - 1)] if places else (0, 0)


def blamed_exchange(encoder: Encoder, parts: Parts, token: int | None) -> Exchange:
    """The exchange that holds the document's nth trained token. With no token, the last exchange."""
    part = next((number for number, it in enumerate(parts) if it.sign > 0), 0)
    body = parts[part].body
    turns = body.turns
    if turns[0].role is None:
        if token is None:
            return Exchange(None, "", turns[0].text)
        part, position = locate(sequences := encoder.encode(parts), token)
        around = sequences[part].ids[max(0, position - TOKENS_AROUND) : position + TOKENS_AROUND]
        return Exchange(None, "", encoder.decode(around))
    replies = [len(turns) - 1]
    if isinstance(body, Chat):
        replies = [
            n for n, it in enumerate(body.messages) if it.role == "assistant" and it.trained
        ] or replies
    turn = (
        replies[-1] if token is None or len(replies) == 1 else replies[_reply_at(encoder, parts, part, token)]
    )
    return Exchange(turn, turns[turn - 1].text if turn else "", turns[turn].text)


def _reply_at(encoder: Encoder, parts: Parts, part: int, token: int) -> int:
    """Which of a chat's trained replies holds the token, or comes next if a prompt holds it."""
    body = parts[part].body
    assert not isinstance(body, Tokens)
    whole = encoder.encode_uncut(parts)[part]
    _, position = locate([truncate(whole, encoder.settings).scaled(parts[part].sign)], token)
    uncut = kept_positions(whole, encoder.settings)[position]
    rendered = encoder.renderer.render(body)
    start = encoder.tokenize(rendered, enough=uncut + 1).starts[uncut]
    return sum(end <= start for _, end in rendered.replies[:-1])
