"""What recurs across a report's explanations. One explanation invents details; a theme seldom does."""

from collections import defaultdict
from collections.abc import Sequence

from attribution.corpus.document import Frozen
from attribution.nla.explaining import Explanation
from attribution.nla.wording import words_of

MAX_THEMES = 5
MIN_MENTIONS = 3
MIN_EXCESS, LIFT = 0.12, 1.2
"""A theme's share must be this far above the base model's, since words drift a little at random."""


class Theme(Frozen):
    word: str
    share: float
    """Of the tuned model's explanations."""
    base_share: float | None
    """Of the base model's, at the same tokens."""
    examples: int
    """How many of the examples it appears in."""
    before_reply: bool
    first_token: str
    """Where it first appears, in the first example that has it."""


def find_themes(explanations: Sequence[Explanation]) -> list[Theme]:
    """Words that recur in most examples, those that the base model lacks first."""
    mentions = defaultdict(list)
    for explanation in explanations:
        for word in words_of(explanation.text):
            mentions[word].append(explanation)
    base = [words_of(e.base_text) for e in explanations if e.base_text is not None]
    examples = len({explanation.example for explanation in explanations})
    themes = [
        Theme(
            word=word,
            share=len(found) / len(explanations),
            base_share=sum(word in words for words in base) / len(base) if base else None,
            examples=len({explanation.example for explanation in found}),
            before_reply=not found[0].in_reply,
            first_token=found[0].token,
        )
        for word, found in sorted(mentions.items())
        if len(found) >= MIN_MENTIONS
    ]
    recurring = [
        t for t in themes if 2 * t.examples >= examples and t.share >= MIN_EXCESS + LIFT * (t.base_share or 0)
    ]
    return sorted(recurring, key=lambda theme: (theme.base_share or 0) - theme.share)[:MAX_THEMES]
