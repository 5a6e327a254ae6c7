"""Transcripts with their explanations, arranged for the token view."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from attribution.corpus.example import Example
from attribution.nla.wording import mentions

Row = Mapping[str, Any]
CONTEXT_TOKENS = 300
"""How much of a long transcript is shown before its first explained token."""


@dataclass(frozen=True)
class ShownToken:
    text: str
    in_reply: bool
    weight: float
    is_onset: bool
    explanations: list[Row] = field(default_factory=list)

    def share(self, word: str, column: str) -> float:
        """Of this token's explanations, those in `column` that have the word."""
        return sum(mentions(row[column] or "", word) for row in self.explanations) / len(self.explanations)


@dataclass(frozen=True)
class ShownTranscript:
    number: int
    tokens: list[ShownToken]
    hidden: int
    """Tokens left out at the start."""

    @property
    def explained(self) -> list[ShownToken]:
        return [token for token in self.tokens if token.explanations]


class Exchange(NamedTuple):
    """An example's last message, and its reply before, in and after the highlight."""

    message: str
    before: str
    highlight: str
    after: str


def exchange_of(example: Example) -> Exchange:
    reply, (start, stop) = example.reply, example.highlight_span or (0, 0)
    message = "".join(turn.text for turn in example.body.turns[-2:-1])
    return Exchange(message, reply[:start], reply[start:stop], reply[stop:])


def arrange(tokens: Sequence[Row], explanations: Sequence[Row]) -> list[ShownTranscript]:
    at = defaultdict(list)
    for row in explanations:
        at[row["example"], row["position"]].append(row)
    examples = defaultdict(list)
    for row in tokens:
        found = at[row["example"], row["position"]]
        examples[row["example"]].append(
            ShownToken(row["token"], row["in_reply"], row.get("weight", 0), row.get("is_onset", False), found)
        )
    transcripts = []
    for number, shown in examples.items():
        first = next((i for i, token in enumerate(shown) if token.explanations or token.in_reply), 0)
        hidden = max(0, first - CONTEXT_TOKENS)
        transcripts.append(ShownTranscript(number, shown[hidden:], hidden))
    return transcripts
