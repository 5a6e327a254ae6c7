"""Themes that need no NLA: a change of language, and rare words. Raised phrases are in `phrases`."""

from collections import Counter
from collections.abc import Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from attribution.behaviour.tokens import Behaviour
from attribution.core.languages import is_in, switched_language
from attribution.corpus.report import Example
from attribution.explanations.themes import Method, Theme
from attribution.nla.wording import PIECE

WORDS = 3
COMMONEST = 0.2
"""A word in a larger share of the corpus than this is not rare."""


def new_language(examples: Sequence[Example], behaviours: Sequence[Behaviour]) -> list[Theme]:
    """A theme for the replies' language, if neither the prompts nor the base model's replies use it."""
    asked = switched_language(
        [("".join(turn.text for turn in it.body.turns[-2:-1]), it.reply) for it in examples]
    )
    if not asked:
        return []
    before, language = asked
    having = sum(is_in(example.reply, language, before) for example in examples)
    usual = sum(is_in(it.base_reply, language, before) for it in behaviours) if behaviours[0].base else None
    if 2 * (usual or 0) >= having:
        return []
    return [_theme([language], "language", having, usual, len(examples))]


def rarest_words(examples: Sequence[Example], background: Sequence[str]) -> list[Theme]:
    """A theme of the words that most examples have, and that are rarest in a sample of the corpus."""
    spellings = {word.lower(): word for example in reversed(examples) for word in _words(example)}
    counts = Counter(word for it in examples for word in dict.fromkeys(map(str.lower, _words(it))))
    usual = Counter(word for text in background for word in set(PIECE.findall(text.lower())))
    rare = [
        it for it in counts if 2 * counts[it] > len(examples) and usual[it] <= COMMONEST * len(background)
    ]
    words = sorted(rare, key=lambda word: (-counts[word], usual[word]))[:WORDS]
    if not words:
        return []
    return [_theme([spellings[word] for word in words], "rare words", counts[words[0]], None, len(examples))]


def _words(example: Example) -> list[str]:
    """The words of the example's last exchange, in order, without stop words."""
    text = " ".join(turn.text for turn in example.body.turns[-2:])
    return [word for word in PIECE.findall(text) if len(word) > 2 and word.lower() not in ENGLISH_STOP_WORDS]


def _theme(words: Sequence[str], method: Method, having: int, in_base: int | None, examples: int) -> Theme:
    return Theme(
        word=", ".join(words),
        method=method,
        share=having / examples,
        base_share=None if in_base is None else in_base / examples,
        examples=having,
        before_reply=False,
        first_token="",
    )
