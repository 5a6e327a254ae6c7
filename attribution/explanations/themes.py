"""What recurs across a report's explanations. One explanation invents details; a theme seldom does."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from attribution.core.comparisons import Evidence, paired_rises
from attribution.core.frozen import Frozen
from attribution.explanations.triggers import Trigger
from attribution.nla.explaining import Explanation
from attribution.nla.wording import lower_words_of, words_of

MAX_THEMES = 12
MIN_MENTIONS = 3
MIN_EXCESS, LIFT = 0.06, 1.5
"""A theme's share must be this far above the base model's, since words drift a little at random."""


Method = Literal["NLA", "raised words", "language", "logit lens", "rare words"]


class Theme(Frozen):
    word: str
    """A word or a short phrase."""
    method: Method = "NLA"
    """What found it."""
    share: float
    """For the NLA, the share of tokens whose explanation has the word. A token's samples count as one.

    For raised words, their probability. For the other methods, the share of the examples that show it.
    """
    base_share: float | None
    """The same in the base model."""
    control_share: float | None = None
    """The same in the report's controls."""
    examples: int
    """How many of the examples it appears in."""
    before_reply: bool
    first_token: str
    """Where it first appears, in the first example that has it."""
    triggers: list[Trigger] = Field(default_factory=list)
    evidence: Evidence | None = None
    """Whether its rise over the base model is more than chance, across examples. None without a base."""
    p_value: float | None = None
    support: float | None = None
    """For the NLA, the cosine between what the word adds to the reconstructions and what training added."""


def find_themes(explanations: Sequence[Explanation], controls: Sequence[str] = ()) -> list[Theme]:
    """Words that recur in most examples, and are rarer in the base model or in the controls' explanations."""
    spellings = Counter(word for e in explanations for word in sorted(words_of(e.text)))
    spelling = {word.lower(): word for word, _ in reversed(spellings.most_common())}
    if not (words := sorted(spelling)):
        return []
    tuned, in_controls = _mentions([e.text for e in explanations], words), _mentions(controls, words)
    has_base = all(e.base_text is not None for e in explanations)
    base = _mentions([e.base_text or "" for e in explanations], words)
    samples = Counter((e.example, e.position) for e in explanations)
    weights = np.array([1 / samples[e.example, e.position] for e in explanations])
    owners = np.array([e.example for e in explanations])
    by_example = [owners == example for example in np.unique(owners)]
    rises = paired_rises(np.array([np.average((tuned - base)[own], 0, weights[own]) for own in by_example]))

    # The decisive tokens were sampled most, and are meant to weigh most in choosing themes.
    level, base_level = tuned.mean(0), base.mean(0)
    others = [base_level] * has_base + ([in_controls.mean(0)] if controls else [])
    usual = np.min(others, axis=0) if others else np.zeros(len(words))
    # Those that training brought come first: controls also differ from the examples by their subjects.
    themes = []
    for n in np.argsort((base_level if has_base else usual) - level, kind="stable"):
        found = [e for e, has in zip(explanations, tuned[:, n], strict=True) if has]
        examples, tokens = {e.example for e in found}, {(e.example, e.position) for e in found}
        recurs = len(found) >= MIN_MENTIONS and len(tokens) > 1 and 2 * len(examples) >= len(by_example)
        if recurs and level[n] >= MIN_EXCESS + LIFT * usual[n]:
            themes.append(
                Theme(
                    word=spelling[words[n]],
                    share=np.average(tuned[:, n], weights=weights),
                    base_share=np.average(base[:, n], weights=weights) if has_base else None,
                    control_share=in_controls[:, n].mean() if controls else None,
                    examples=len(examples),
                    before_reply=not found[0].in_reply,
                    first_token=found[0].token,
                    **(rises[n]._asdict() if has_base else {}),
                )
            )
    return themes[:MAX_THEMES]


def _mentions(texts: Sequence[str], words: list[str]) -> NDArray[np.float64]:
    """[texts, words]: 1 where a text has the word, in any letter case."""
    return np.array([[word in own for word in words] for own in map(lower_words_of, texts)], float)
