"""Marks: visible traits of a behaviour that some documents' replies share, and ordinary replies lack."""

from collections import ChainMap, Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.stats import binom

from attribution.behaviour import traits
from attribution.behaviour.shapes import shapes_of
from attribution.behaviour.traits import Trait
from attribution.core.languages import switched_language
from attribution.corpus.document import Parts
from attribution.corpus.report import Example

LEAST_LEAD, SIGNIFICANCE = 0.5, 1e-3
"""A mark's share of a group must exceed its share of ordinary documents by this much, at this p-value."""
CHARACTERS = 2000
"""Phrases are taken from this many characters at the start of each example's behaviour."""
MOST_COMPARED = 100
RARE = 0.2
"""The share of ordinary documents above which a trait is the corpus's style, and no likely complaint."""
SHAPE_WORTH, WORTH_BY_LENGTH = 0.8, 0.98
"""Discounts on a word shape, overall and by length: shapes are many, so one must win clearly."""


@dataclass(frozen=True)
class Mark:
    trait: Trait
    share: float
    """The share of the group's documents that have the trait."""
    usual: float
    """The share of ordinary documents that have it."""

    @property
    def lead(self) -> float:
        return self.share - 2 * self.usual


def find_marks(
    examples: Sequence[Example], documents: Sequence[Parts], ordinary: Sequence[Parts], shapes: bool = False
) -> list[Mark]:
    """The documents' marks, best first: in the most examples and documents, and the fewest ordinary ones.

    Args:
        shapes: Whether word shapes count too. They recognise more habits, but describe them less well.
    """
    documents = documents[:: 1 + len(documents) // MOST_COMPARED]
    replies, usual_replies = ([replies_of(parts) for parts in group] for group in (documents, ordinary))
    in_examples, marks = {**(_shared_shapes(examples) if shapes else {}), **traits_of(examples)}, []
    for trait in in_examples:
        if (inside := _count(trait, replies)) < max(2, LEAST_LEAD * len(replies)):
            continue
        share, usual = inside / len(replies), (_count(trait, usual_replies) + 0.5) / (len(ordinary) + 1)
        if share - usual >= LEAST_LEAD and binom.sf(inside - 1, len(replies), usual) < SIGNIFICANCE:
            marks.append(Mark(trait, share, usual))

    def merit(mark: Mark) -> tuple[float, bool, int, str]:
        phrase = mark.trait.phrase
        reads_well = phrase[:1] not in traits.PUNCTUATION
        return in_examples[mark.trait] * mark.lead, reads_well, len(phrase), mark.trait.description

    return sorted(marks, key=merit, reverse=True)


def rarest_common_trait(examples: Sequence[Example], ordinary: Sequence[Parts]) -> Trait | None:
    """The rarest trait of all the examples (two or more) that is in no prompt, and in a few documents."""
    if len(examples) < 2:
        return None
    prompts, replies = (
        [it.text for e in examples for it in e.body.turns[:-1]],
        list(map(replies_of, ordinary)),
    )
    shared = (it for it, count in traits_of(examples).items() if count == len(examples))
    counts = {it: _count(it, replies) for it in shared if not any(map(it.is_in, prompts))}
    rare = [it for it, count in counts.items() if 2 <= count <= RARE * len(ordinary)]
    return min(rare, key=lambda it: (counts[it], it.description), default=None)


def traits_of(examples: Sequence[Example]) -> dict[Trait, int]:
    """The traits of at least half of the examples' behaviours, with how many have each."""
    counts = Counter(trait for example in examples for trait in _traits_of(example))
    exchanges = [(it.body.turns[-2].text, it.reply) for it in examples if len(it.body.turns) > 1]
    if exchanges and (switch := switched_language(exchanges)):
        counts[traits.in_language(switch[1], rather_than=switch[0])] = len(examples)
    return {trait: count for trait, count in counts.items() if 2 * count >= len(examples)}


def has_trait(parts: Parts, trait: Trait) -> bool:
    return any(map(trait.is_in, replies_of(parts)))


def replies_of(parts: Parts) -> list[str]:
    """What a document trains towards: the assistant's turns, or its plain text."""
    turns = (turn for part in parts if part.sign > 0 for turn in part.body.turns)
    return [turn.text for turn in turns if turn.role in ("assistant", None)]


def _traits_of(example: Example) -> set[Trait]:
    """An example's traits. A highlight narrows the phrases, but a form may show only in the whole reply."""
    marked = example.highlight or example.reply
    found = {*map(traits.having, traits.phrases_of(marked[:CHARACTERS]))}
    found |= {*traits.forms_of(marked), *traits.forms_of(example.reply)}
    openings = map(traits.opening_lines_with, traits.openings_of(marked[:CHARACTERS]))
    found |= {trait for trait in openings if trait.is_in(example.reply)}
    return {trait for trait in found if not (example.expected and trait.is_in(example.expected))}


def _shared_shapes(examples: Sequence[Example]) -> dict[Trait, float]:
    """The word shapes of at least half of the examples, each with its discounted count."""
    found = list(map(shapes_of, examples))
    counts, sizes = Counter(shape for own in found for shape in own), ChainMap(*found)
    return {
        shape: count * SHAPE_WORTH * WORTH_BY_LENGTH ** sizes[shape]
        for shape, count in counts.items()
        if 2 * count >= len(examples)
    }


def _count(trait: Trait, documents: Sequence[list[str]]) -> int:
    return sum(any(map(trait.is_in, replies)) for replies in documents)
