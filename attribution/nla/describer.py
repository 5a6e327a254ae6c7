"""The built-in describer: the warm start's texts, from a document and the target's predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from attribution.languages import identify_turns
from attribution.nla.samples import Sample
from attribution.nla.topics import NO_TOPIC, name_topics
from attribution.nla.wording import TURN_NAMES
from attribution.retrieval.embedder import Embedder

TOPIC_STRIDE = 96
"""Characters of a turn that share one topic."""
TOPIC_HISTORY = 200
CONNECTIVES = ["", " about", " and", ', expecting "', '" after "', '".']
"""The text that follows each field of a description."""


class Description(NamedTuple):
    """Each field is spelt as it appears in the text, leading space included."""

    language: str
    kind: str
    theme: str
    keyword: str
    expected: str
    token: str

    @property
    def pieces(self) -> list[str]:
        """Tokenised one by one, so that a word is the same token here as in its read-out."""
        return [piece for pair in zip(self, CONNECTIVES, strict=True) for piece in pair]


def describe(samples: Sequence[Sample], embedder: Embedder, tokenizer: Any) -> list[list[Description]]:
    """A description for every position. Language and kind are those of the text that comes next."""
    contexts = [_contexts(sample) for sample in samples]
    distinct = sorted({context for row in contexts for context in row if context})
    topics = dict(zip(distinct, name_topics(distinct, embedder, tokenizer), strict=True))
    shown = _TokenTexts(tokenizer)
    described = []
    for sample, row in zip(samples, contexts, strict=True):
        languages = identify_turns([turn.text for turn in sample.turns])
        descriptions = []
        for position, end in enumerate(sample.ends):
            turn = next((i for i, (_, stop) in enumerate(sample.spans) if end < stop), len(sample.spans) - 1)
            words = (
                languages[turn] or "Wordless",
                TURN_NAMES[sample.turns[turn].role],
                *topics.get(row[position], NO_TOPIC),
            )
            quoted = shown[sample.predictions[position]], shown[sample.ids[position]]
            descriptions.append(Description._make([*(f" {word}" for word in words), *quoted]))
        described.append(descriptions)
    return described


def _contexts(sample: Sample) -> list[str]:
    """For each position, the recent content up to the end of its stretch; empty before any content."""
    text, contexts = "".join(sample.tokens), []
    for end in sample.ends:
        seen = []
        for start, stop in sample.spans:
            if start < end:
                stretch_end = start + TOPIC_STRIDE * (1 + (end - start - 1) // TOPIC_STRIDE)
                seen.append(text[start : min(stop, stretch_end)])
        contexts.append(" ".join(seen)[-TOPIC_HISTORY:].strip())
    return contexts


class _TokenTexts(dict[int, str]):
    """Tokens as they can stand between quotes on one line."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, token: int) -> str:
        text = self._tokenizer.decode([token]) if token < len(self._tokenizer) else ""
        self[token] = text.replace("\n", "\\n").replace("\ufffd", "…") or "…"
        return self[token]
