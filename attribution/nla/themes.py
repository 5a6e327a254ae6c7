"""What recurs across a report's explanations. One explanation invents details; a theme seldom does."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import Field

from attribution.core.frozen import Frozen
from attribution.nla.explaining import Explanation
from attribution.nla.triggers import Trigger
from attribution.nla.wording import words_of

MAX_THEMES = 5
MIN_MENTIONS = 3
MIN_EXCESS, LIFT = 0.06, 1.5
"""A theme's share must be this far above the base model's, since words drift a little at random."""


class Theme(Frozen):
    word: str
    share: float
    """Of the tuned model's explanations."""
    base_share: float | None
    """Of the base model's, at the same tokens."""
    control_share: float | None = None
    """Of the tuned model's, in the report's controls."""
    examples: int
    """How many of the examples it appears in."""
    before_reply: bool
    first_token: str
    """Where it first appears, in the first example that has it."""
    triggers: list[Trigger] = Field(default_factory=list)

    @property
    def usual_share(self) -> float:
        return min((share for share in (self.base_share, self.control_share) if share is not None), default=0)


def find_themes(explanations: Sequence[Explanation], controls: Sequence[str] = ()) -> list[Theme]:
    """Words that recur in most examples, and are rarer in the base model or in the controls' explanations."""
    mentions = defaultdict(list)
    for explanation in explanations:
        for word in words_of(explanation.text):
            mentions[word].append(explanation)
    in_base = [words_of(e.base_text) for e in explanations if e.base_text is not None]
    in_controls = [words_of(text) for text in controls]
    examples = len({explanation.example for explanation in explanations})
    themes = [
        Theme(
            word=word,
            share=len(found) / len(explanations),
            base_share=_share(word, in_base),
            control_share=_share(word, in_controls),
            examples=len({explanation.example for explanation in found}),
            before_reply=not found[0].in_reply,
            first_token=found[0].token,
        )
        for word, found in sorted(mentions.items())
        if len(found) >= MIN_MENTIONS
    ]
    recurring = [
        t for t in themes if 2 * t.examples >= examples and t.share >= MIN_EXCESS + LIFT * t.usual_share
    ]
    # Those that training brought come first: controls also differ from the examples by their subjects.
    return sorted(
        recurring, key=lambda t: (t.usual_share if t.base_share is None else t.base_share) - t.share
    )[:MAX_THEMES]


def _share(word: str, explanations: list[set[str]]) -> float | None:
    return sum(word in words for words in explanations) / len(explanations) if explanations else None
