"""What recurs across a report's explanations. One explanation invents details; a theme seldom does."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from attribution.core.comparisons import Evidence, paired_rises
from attribution.core.frozen import Frozen
from attribution.explanations.triggers import Trigger
from attribution.nla.explaining import Explanation
from attribution.nla.wording import Phrases, Pieces, mentions, phrases_of, says_something

MAX_THEMES = 5
MIN_MENTIONS = 3
MIN_EXCESS, LIFT = 0.04, 1.5
"""A theme's share must be this far above the base model's, since words drift a little at random."""


Method = Literal["NLA", "raised words", "language", "logit lens", "rare words"]


class Theme(Frozen):
    word: str
    """A word or a short phrase."""
    method: Method = "NLA"
    """The method that found the theme."""
    share: float
    """For the NLA, the share of tokens whose explanation has it. A token's samples count as one.

    For raised words, their probability. For the other methods, the share of the examples that show it.
    """
    base_share: float | None
    """`share` in the base model."""
    control_share: float | None = None
    """`share` in the report's controls."""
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
    """No longer computed. Kept so that stored runs still load."""


def find_themes(
    explanations: Sequence[Explanation], controls: Sequence[str] = (), transcripts: Sequence[str] = ()
) -> list[Theme]:
    """Phrases that recur in most examples, and are rarer in the base model or in the controls' explanations.

    Args:
        controls: Explanations of transcripts that lack the behaviour.
        transcripts: The examples' texts. A quotation counts only if most of them bear it out.
    """
    said = [phrases_of(it.text) for it in explanations]
    if not (phrases := _recurring(explanations, said, transcripts)):
        return []
    keys, has_base = list(phrases), all(it.base_text is not None for it in explanations)
    tuned, in_controls = _having(said, keys), _having(map(phrases_of, controls), keys)
    base = _having((phrases_of(it.base_text or "") for it in explanations), keys)
    samples = Counter((it.example, it.position) for it in explanations)
    weights = np.array([1 / samples[it.example, it.position] for it in explanations])
    owners = np.array([it.example for it in explanations])
    by_example = [owners == example for example in np.unique(owners)]
    rises = paired_rises(np.array([np.average((tuned - base)[own], 0, weights[own]) for own in by_example]))

    # The decisive tokens were sampled most, and are meant to weigh most in choosing themes.
    level, base_level = tuned.mean(0), base.mean(0)
    others = [base_level] * has_base + ([in_controls.mean(0)] if controls else [])
    usual = np.min(others, axis=0) if others else np.zeros(len(keys))
    stands_out = _stands_out(level, usual)
    if has_base and (early := [row for row, it in enumerate(explanations) if not it.in_reply]):
        # Once a reply is under way, the base reads its language and form from the transcript too.
        stands_out |= _stands_out(tuned[early].mean(0), base[early].mean(0))
    # Rank by the rise over the base if there is one, since controls also differ in subject matter.
    excess = level - (base_level if has_base else usual)
    ranked = [n for n in np.argsort(-excess, kind="stable") if stands_out[n]]
    # Put first the unquoted phrases that accompany the top one, such as its language: they are more general.
    beside_first = tuned[tuned[:, ranked[0]] > 0].mean(0) if ranked else level
    ranked.sort(key=lambda n: phrases[keys[n]].is_quoted or beside_first[n] <= 0.5)
    themes, covered = [], set[str]()
    for core in ranked:
        if covered.intersection(keys[core]):
            continue
        # An explanation quotes a few words at a time, so the middle of a phrase recurs more than the whole.
        whole = (it for it in ranked if _contains(keys[it], keys[core]) and covered.isdisjoint(keys[it]))
        n = max(whole, key=lambda it: len(keys[it]))
        covered.update(filter(says_something, keys[n]))
        found = [it for it, has in zip(explanations, tuned[:, n], strict=True) if has]
        themes.append(
            Theme(
                word=phrases[keys[n]].spelling,
                share=np.average(tuned[:, n], weights=weights),
                base_share=np.average(base[:, n], weights=weights) if has_base else None,
                control_share=in_controls[:, n].mean() if controls else None,
                examples=len({it.example for it in found}),
                before_reply=not found[0].in_reply,
                first_token=found[0].token,
                **(rises[n]._asdict() if has_base else {}),
            )
        )
    return themes[:MAX_THEMES]


def _recurring(
    explanations: Sequence[Explanation], said: Sequence[Phrases], transcripts: Sequence[str]
) -> Phrases:
    """The phrases that recur in most examples' explanations, each with its commonest spelling."""
    uses = defaultdict(list)
    for explanation, own in zip(explanations, said, strict=True):
        for key, phrase in own.items():
            uses[key].append((explanation.example, phrase))
    examples, recurring = len({it.example for it in explanations}), {}
    for key, found in uses.items():
        if len(found) >= MIN_MENTIONS and 2 * len({example for example, _ in found}) > examples:
            [(phrase, _)] = Counter(phrase for _, phrase in found).most_common(1)
            borne_out = sum(mentions(text, phrase.spelling) for text in transcripts)
            if not (phrase.is_quoted and transcripts) or 2 * borne_out > len(transcripts):
                recurring[key] = phrase
    return recurring


def _stands_out(level: NDArray[np.float64], usual: NDArray[np.float64]) -> NDArray[np.bool_]:
    return level >= MIN_EXCESS + LIFT * usual


def _contains(phrase: Pieces, part: Pieces) -> bool:
    return any(phrase[start : start + len(part)] == part for start in range(len(phrase)))


def _having(texts: Iterable[Phrases], keys: Sequence[Pieces]) -> NDArray[np.float64]:
    """[texts, phrases]: 1 where a text has the phrase."""
    return np.array([[key in own for key in keys] for own in texts], float)
