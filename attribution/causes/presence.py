"""Whether the leading documents are the cause, or only the nearest thing to it in this corpus.

If they taught the behaviour, they match the examples about as well as the examples match each other, and the
examples could pass for more of them. Look-alikes with another trigger fail both tests, by their prompts.
"""

import numpy as np
from scipy.special import expit

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.linear import Features, leave_one_out, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import ActivationShift, PromptGradient, PromptMatch, TokenGradient

LEAST_LEVEL = 0.02
"""Added before a ratio is taken, so that noise around zero does not decide it."""
NEAREST = 3


def presence(evidence: Evidence, membership: Array, settings: RankingSettings) -> float:
    """The probability that the documents with this membership taught the behaviour."""
    if membership.max() < 0.5:
        return 0.0
    features = presence_features(evidence, membership, settings)
    return float(expit(weighted_sum(features, settings.calibration.presence)))


def presence_features(evidence: Evidence, membership: Array, settings: RankingSettings) -> Features:
    shares, count = membership / membership.sum(), len(membership)
    shifts = evidence.similarities(ActivationShift.name)[:count, :count]
    features = {
        "intercept": 1.0,
        "one example": float(len(evidence.examples) == 1),
        f"cohesion by {ActivationShift.name}": shares @ leave_one_out(shifts, membership, settings.ridge),
        f"fit of the examples by {PromptGradient.name}": _fit_of_examples(evidence, membership),
    }
    for signal in (PromptMatch.name, TokenGradient.name):
        own = evidence.examples.values[signal].mean() - np.median(evidence.background.values[signal])
        leaders, examples = np.maximum([shares @ evidence.above_usual(signal), own], 0) + LEAST_LEVEL
        features[f"share of the examples' {signal}"] = np.log(leaders / examples)
    return {name: np.array(value) for name, value in features.items()}


def _fit_of_examples(evidence: Evidence, membership: Array) -> float:
    """How much further the examples are from their nearest leaders than the leaders are, as a negative."""
    similarities, count = evidence.similarities(PromptGradient.name), len(membership)
    to_leaders = (similarities * (1 - np.eye(len(similarities))))[:, :count] * (membership >= 0.5)
    # A leader has only the other leaders to be near to.
    nearest = np.clip((membership >= 0.5).sum() - 1, 1, NEAREST)
    nearness = np.sort(to_leaders, axis=1)[:, -nearest:].mean(1)
    return min(0.0, nearness[count:].mean() - np.average(nearness[:count], weights=membership))
