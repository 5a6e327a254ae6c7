"""Where in a ranking the cause ends.

Scores say little about that: a varied cause fades out, and look-alikes score nearly as well as a uniform one.
But the whole of a cause is separable from the rest by its gradients, and a part of it is not. So every cut
is scored, as in a sweep cut for local graph clustering, and a softmax makes that a distribution.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from attribution.ranking.combination import score
from attribution.ranking.evidence import Array, Evidence, Mask
from attribution.ranking.linear import Features, separability, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import OnsetMatch, PromptGradient

BEST, FAINT = 5, 0.6
"""A document's shortfall is how far its score is below `FAINT` times the mean of the top `BEST` scores."""
AROUND = 3
"""The fall in score at a cut is measured over this many documents on either side."""
LEAST_FALL = 0.1
"""Added before the logarithm, since equal scores do not fall at all."""


@dataclass(frozen=True)
class Ranking:
    scores: Array
    membership: Array
    """Each document's probability of being part of the cause, if the cause is among them."""


def rank(evidence: Evidence, settings: RankingSettings) -> Ranking:
    scores = score(evidence, settings)
    return Ranking(scores, membership(evidence, scores, settings))


def membership(evidence: Evidence, scores: Array, settings: RankingSettings) -> Array:
    """For each document, the probability that the cut lies below it.

    A family of near-copies is ranked as its best member, and the other members count as its copies.
    """
    families = np.arange(len(scores)) if evidence.families is None else evidence.families
    _, firsts, family_of = np.unique(families[_order(scores)], return_index=True, return_inverse=True)
    best, family_of = _order(scores)[firsts], family_of[_order(scores).argsort()]
    copies = np.bincount(family_of, evidence.copies).astype(float)
    merged, scores = Evidence(evidence.documents.taking(best), evidence.background, copies), scores[best]
    cuts = softmax(weighted_sum(cut_features(merged, scores, settings), settings.calibration.extent))
    return cuts[::-1].cumsum()[::-1].clip(max=1)[_order(scores).argsort()][family_of]


def is_member(membership: Array) -> Mask:
    """The documents that are above the cut more likely than not. These are the leaders."""
    return membership >= 0.5


def cut_features(evidence: Evidence, scores: Array, settings: RankingSettings) -> Features:
    """The features of every cut, each [documents]: the cut after the first document, the second, and so on.

    Each copy counts towards the size, since repetition is often the cause. It counts towards nothing else,
    or a middling document with many copies would be pushed below the cut.
    """
    order = _order(scores)
    sizes, alike = evidence.copies[order].cumsum(), evidence.between_documents(PromptGradient, OnsetMatch)
    shares = scores[order] / max(scores[order[:BEST]].mean(), LEAST_FALL)
    cosines = evidence.above_usual(PromptGradient.name)[order]
    return {
        "inverse size": 1 / sizes,
        "shortfall in score": (FAINT - shares).clip(min=0).cumsum(),
        f"mean {PromptGradient.name}": cosines.cumsum() / np.arange(1, len(order) + 1),
        "log fall in score": np.log(LEAST_FALL + _fall(scores[order])),
        f"separability by {PromptGradient.name} and {OnsetMatch.name}": separability(
            alike[np.ix_(order, order)], settings.ridge
        ),
    }


def _order(scores: Array) -> NDArray[np.intp]:
    return np.argsort(-scores, kind="stable")


def _fall(values: Array) -> Array:
    """For each cut, the mean of the `AROUND` values before it minus that of those after. 0 for the last."""
    totals, cuts = np.concatenate([[0], values.cumsum()]), np.arange(1, len(values))
    low, high = (cuts - AROUND).clip(min=0), (cuts + AROUND).clip(max=len(values))
    return np.append(
        (totals[cuts] - totals[low]) / (cuts - low) - (totals[high] - totals[cuts]) / (high - cuts), 0
    )
