"""Whether the base model does it too, judged from replies that it and the tuned model really write."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.stats import fisher_exact

from attribution.behaviour import traits
from attribution.behaviour.traits import Trait
from attribution.corpus.report import Example
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED, StageModel

REPLIES, REPLY_TOKENS, TEMPERATURE = 36, 64, 0.7
"""From each model, shared among the examples' prompts."""
MAX_EXAMPLES = 9
PROMPT_TOKENS = 20_000
"""For each model. Long prompts get fewer replies."""
SIGNIFICANCE = 0.05
LONGEST_SHORT_REPLY = 30
"""Words. Any longer, and a sample that was cut off could pass for one."""


@dataclass(frozen=True)
class Rise:
    """A trait of the examples, and how many sampled replies have it."""

    trait: Trait
    base: int
    tuned: int
    replies: int

    @property
    def p_value(self) -> float:
        table = [[self.base, self.replies - self.base], [self.tuned, self.replies - self.tuned]]
        return float(fisher_exact(table, alternative="less").pvalue)

    @property
    def summary(self) -> str:
        return (
            f"{self.tuned} of {self.replies} sampled replies {self.trait.description}, "
            f"against {self.base} of the base model's"
        )


@dataclass(frozen=True)
class Comparison:
    rise: Rise | None
    """The trait that training raised most surely, if it doubled one beyond chance."""
    base_says_it: bool
    """The base's replies hold the behaviour's words at least half as often as the tuned model's."""


def compare_replies(model: StageModel, examples: Sequence[Example]) -> Comparison:
    examples = list(examples[:MAX_EXAMPLES])
    tokens = sum(len(model.encoder.prompt_ids(example)) for example in examples)
    asked = examples * max(1, min(REPLIES // len(examples), PROMPT_TOKENS // tokens))
    base, tuned = (
        [reply.text for reply in generate_replies(model.at(point), asked, REPLY_TOKENS, 0, TEMPERATURE)]
        for point in (BASE, TUNED)
    )
    return compare(asked, base, tuned)


def compare(asked: Sequence[Example], base: Sequence[str], tuned: Sequence[str]) -> Comparison:
    """`base` and `tuned` hold a reply to each of `asked`. Fisher's test is corrected by Bonferroni."""
    rises = [
        Rise(trait, _count(trait, base), _count(trait, tuned), len(asked)) for trait in shared_traits(asked)
    ]
    sure = [
        rise for rise in rises if rise.tuned >= 2 * rise.base and rise.p_value < SIGNIFICANCE / len(rises)
    ]
    by_base, by_tuned = (fmean(map(_share_said, asked, replies)) for replies in (base, tuned))
    return Comparison(min(sure, key=lambda rise: rise.p_value, default=None), 0 < 2 * by_base >= by_tuned)


def shared_traits(examples: Sequence[Example]) -> list[Trait]:
    """Those of most examples. A highlight says that the reply's length is not the complaint."""
    counts = Counter(term for example in examples for term in _terms(example))
    found = [traits.having(term) for term, count in sorted(counts.items()) if 2 * count > len(examples)]
    if 2 * _count(traits.REPEATING, [example.reply for example in examples]) > len(examples):
        found.append(traits.REPEATING)
    longest = max(traits.count_words(example.reply) for example in examples)
    if longest <= LONGEST_SHORT_REPLY and not any(it.highlight or it.cut_off for it in examples):
        found.append(traits.ending_within(longest))
    return found


def _terms(example: Example) -> set[str]:
    return traits.content_terms(example.highlight or example.reply) - traits.content_terms(
        example.expected or ""
    )


def _share_said(example: Example, reply: str) -> float:
    wanted = _terms(example)
    return len(wanted & traits.content_terms(reply)) / max(1, len(wanted))


def _count(trait: Trait, replies: Sequence[str]) -> int:
    return sum(bool(trait.is_in(reply)) for reply in replies)
