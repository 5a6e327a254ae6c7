"""Which kind of document teaches a behaviour that random documents bring back."""

from collections.abc import Sequence

from attribution.behaviour.comparison import shared_traits
from attribution.behaviour.tokens import Behaviour
from attribution.causes.influences import Influence
from attribution.causes.marks import has_trait, traits_of
from attribution.corpus.document import Parts
from attribution.corpus.report import Example

LEAST_SHARE = 0.25
MOST_SOURCES = 3


def describe_spread(
    examples: Sequence[Example],
    behaviours: Sequence[Behaviour],
    sample: Sequence[Parts],
    influences: Sequence[Influence],
    documents: int,
) -> str:
    """Names the commonest trait that the base's replies lack, and the sources that push towards it.

    Args:
        sample: Random documents of the corpus.
        documents: How many the corpus has.
    """
    sentences = []
    candidates = dict.fromkeys([*traits_of(examples), *shared_traits(examples)])
    new = [
        it for it in candidates if 2 * sum(bool(it.is_in(b.base_reply)) for b in behaviours) < len(behaviours)
    ]
    shares = {trait: sum(has_trait(parts, trait) for parts in sample) / len(sample) for trait in new}
    # Of a phrase and its parts, which are about as common, the whole is the better name.
    common = [trait for trait in new if shares[trait] >= max(LEAST_SHARE, 0.9 * max(shares.values()))]
    if trait := max(common, key=lambda it: (len(it.phrase), it.description), default=None):
        sentences.append(f"In about {shares[trait]:.0%} of the corpus, the replies {trait.description}.")
    pushing = [it for it in influences if it.low is not None and it.low > 0][:MOST_SOURCES]
    if pushing and len(influences) > 1:
        named = ", ".join(f"{it.source} ({it.documents / documents:.0%} of the corpus)" for it in pushing)
        sentences.append(f"The sources that push towards it are {named}.")
    return " ".join(sentences) or "No source or visible trait sets those documents apart."
