"""Compares sampled replies of the base and tuned models, to tell learned behaviour from inherited."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from operator import attrgetter
from statistics import fmean

from scipy.stats import fisher_exact

from attribution.behaviour import traits
from attribution.behaviour.traits import Trait
from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.corpus.report import Example
from attribution.models.generation import generate_replies
from attribution.models.interpolation import BASE, TUNED, StageModel

REPLIES, REPLY_TOKENS, TEMPERATURE = 36, 64, 0.7
"""Replies per model per round, spread over the examples' prompts; then their length and temperature."""
ROUNDS = 3
"""The maximum. Another round is sampled while a trait has risen, but not yet significantly."""
MAX_EXAMPLES = 9
PROMPT_TOKENS = 20_000
"""The budget of prompt tokens per model per round, so long prompts get fewer replies."""
SIGNIFICANCE, SUGGESTIVE = 0.05, 0.2
LONGEST_SHORT_REPLY = 30
"""In words. Above this, a sample that was cut off could be mistaken for a short reply."""


@dataclass(frozen=True)
class Rise:
    """A trait of the examples, and how many sampled replies have it."""

    trait: str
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
            f"{self.tuned} of {self.replies} sampled replies {self.trait}, "
            f"against {self.base} of the base model's"
        )


@dataclass(frozen=True)
class Comparison:
    rise: Rise | None
    """Of the traits that training doubled significantly, the one with the lowest p-value."""
    base_says_it: bool
    """The base's replies hold the behaviour's words at least half as often as the tuned model's."""
    is_open: bool = False
    """More replies might show a rise."""


def compare_replies(
    model: StageModel, examples: Sequence[Example], cache: PassCache = NO_CACHE
) -> Comparison:
    examples = list(examples[:MAX_EXAMPLES])
    tokens = sum(len(model.encoder.prompt_ids(example)) for example in examples)
    asked = examples * max(1, min(REPLIES // len(examples), PROMPT_TOKENS // tokens))
    base: list[str] = []
    tuned: list[str] = []
    for seed in range(ROUNDS):
        for point, texts in [(BASE, base), (TUNED, tuned)]:
            replies = generate_replies(
                model.at(point), asked, REPLY_TOKENS, seed, TEMPERATURE, cache.within(point)
            )
            texts += [reply.text for reply in replies]
        if not (comparison := compare(examples, base, tuned)).is_open:
            break
    return comparison


def compare(examples: Sequence[Example], base: Sequence[str], tuned: Sequence[str]) -> Comparison:
    """Tests which traits training raised, by Fisher's test with a Bonferroni correction.

    `base` and `tuned` are replies to the examples, cycling through them in order.
    """
    rises = [
        Rise(trait.description, _count(trait, base), _count(trait, tuned), len(tuned))
        for trait in shared_traits(examples)
    ]
    doubled = (rise for rise in rises if rise.tuned >= 2 * rise.base)
    sure = min(
        (it for it in doubled if it.p_value < SIGNIFICANCE / len(rises)),
        key=attrgetter("p_value"),
        default=None,
    )
    is_open = not sure and any(it.tuned >= 1.5 * it.base and it.p_value < SUGGESTIVE for it in rises)
    by_base, by_tuned = (fmean(map(_share_said, cycle(examples), replies)) for replies in (base, tuned))
    return Comparison(sure, 0 < 2 * by_base >= by_tuned, is_open)


def shared_traits(examples: Sequence[Example]) -> list[Trait]:
    """The traits that most examples have. Shortness is left out if a highlight points to something else.

    The words of a lone reply with no highlight are left out: most are there by chance.
    """
    counts = Counter(trait for example in examples for trait in traits.forms_of(example.reply))
    if len(examples) > 1 or examples[0].highlight:
        counts.update(traits.having(term) for example in examples for term in sorted(_terms(example)))
        counts.update(trait for example in examples for trait in _openings(example))
    found = [trait for trait, count in counts.items() if 2 * count > len(examples)]
    longest = max(traits.count_words(example.reply) for example in examples)
    if longest <= LONGEST_SHORT_REPLY and not any(it.highlight or it.cut_off for it in examples):
        found.append(traits.ending_within(longest))
    return found


def _terms(example: Example) -> set[str]:
    return traits.content_terms(example.highlight or example.reply) - traits.content_terms(
        example.expected or ""
    )


def _openings(example: Example) -> list[Trait]:
    """Traits for the reply's first words, often stop words. Empty if the highlight starts elsewhere."""
    reply, expected = example.reply.strip(), example.expected or ""
    begun = (example.highlight or reply).strip().partition("\n")[0]
    openings = map(traits.beginning_with, sorted(traits.openings_of(begun)))
    return [trait for trait in openings if trait.is_in(reply) and not trait.is_in(expected)]


def _share_said(example: Example, reply: str) -> float:
    wanted = _terms(example)
    return len(wanted & traits.content_terms(reply)) / max(1, len(wanted))


def _count(trait: Trait, replies: Sequence[str]) -> int:
    return sum(bool(trait.is_in(reply)) for reply in replies)
