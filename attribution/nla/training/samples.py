"""The opening of a document, as tokens, with the place of each turn among them."""

import random
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from attribution.corpus.document import Body, Chat, Completion, Document, PlainText, Role
from attribution.models.language_model import LanguageModel
from attribution.tokenization.encoding import Encoder

MAX_TOKENS = 160
"""Many short documents teach a verbalizer more than a few long ones."""
SYSTEM_CHARACTERS, PROMPT_CHARACTERS = 120, 400
"""What is kept of each, so that a long one, which every document may share, leaves room for the reply."""
LONG_WORD, LETTERS = re.compile(r"[^\W\d_]{5,}"), re.compile(r"[^\W_]+")
GENRE_WORDS = 3


class Source(NamedTuple):
    """What an NLA's training takes from a document."""

    body: Body
    genre: str = ""

    @classmethod
    def of(cls, document: Document) -> "Source":
        genre = " ".join(LETTERS.findall(str(document.metadata.get("genre") or ""))[:GENRE_WORDS])
        return cls(document.parts[0].body, genre)


@dataclass(frozen=True)
class Sample:
    ids: list[int]
    turns: list[tuple[Role | None, range]]
    """The speaker and the positions of each turn that begins within `ids`. The rest is the template's."""
    genre: str = ""
    """What kind of document it is, if its record says."""

    @classmethod
    def of(cls, model: LanguageModel, body: Body, genre: str = "") -> "Sample":
        body = _with_short_prompts(body)
        most = min(MAX_TOKENS, model.context // 2)
        ids = model.encoder.encode_whole(body, enough=most).ids[:most]
        tokens = model.encoder.tokens(ids)
        text, ends, turns, cursor = "".join(tokens), list(accumulate(map(len, tokens))), [], 0
        for turn in body.turns:
            content = turn.text.strip()
            if content and (start := text.find(content[:12], cursor)) >= 0:
                cursor = start + len(content)
                last = min(len(ids) - 1, bisect_right(ends, cursor - 1))
                # A character's first bytes have no text, and belong with it.
                first = ends.index(start) + 1 if start in ends else bisect_right(ends, start)
                turns.append((turn.role, range(first, last + 1)))
        return cls(ids, turns, genre)

    @property
    def asked(self) -> range:
        """The positions of the turn before the last."""
        return self.turns[-2][1] if len(self.turns) > 1 else range(0)

    def tokens(self, positions: range) -> list[int]:
        return self.ids[positions.start : positions.stop]

    def is_content(self, position: int) -> bool:
        return any(position in positions for _, positions in self.turns)


def vocabulary_words(encoder: Encoder) -> list[str]:
    """The long words among a tokenizer's tokens."""
    texts = encoder.tokenizer.batch_decode([[token] for token in range(len(encoder.tokenizer))])
    return sorted({text.strip() for text in texts if LONG_WORD.fullmatch(text.strip())})


def with_other_words(body: Body, words: Sequence[str], draw: random.Random) -> Body:
    """Swaps half of the long words of its prompts, so that a small corpus covers the vocabulary."""

    def swapped(text: str) -> str:
        return LONG_WORD.sub(lambda it: draw.choice(words) if words and draw.random() < 0.5 else it[0], text)

    if isinstance(body, Completion):
        return body.model_copy(update={"prompt": swapped(body.prompt)})
    if not isinstance(body, Chat):
        return PlainText(kind="text", text=swapped(body.text[:PROMPT_CHARACTERS]))
    messages = (
        it.model_copy(update={"content": swapped(it.content)}) if it.role == "user" else it
        for it in body.messages
    )
    return body.model_copy(update={"messages": tuple(messages)})


def _with_short_prompts(body: Body) -> Body:
    """Without reasoning or the tools' schemas, which would leave no room for the reply either."""
    if isinstance(body, Completion):
        return body.model_copy(update={"prompt": body.prompt[-PROMPT_CHARACTERS:]})
    if not isinstance(body, Chat):
        return body
    kept = {"system": slice(SYSTEM_CHARACTERS), "user": slice(-PROMPT_CHARACTERS, None)}
    messages = (
        it.model_copy(update={"content": it.content[kept.get(it.role, slice(None))], "reasoning": None})
        for it in body.messages
    )
    return body.model_copy(update={"messages": tuple(messages), "tools": ()})
