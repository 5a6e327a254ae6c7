"""Whether the leading documents are the cause, or only the nearest thing to it in this corpus.

If they taught the behaviour, they match the examples about as well as the examples match each other, and the
examples could pass for more of them. Look-alikes with another trigger fail both tests, by their prompts,
and those with another fact fail the first, by their meaning.
"""

import numpy as np
from scipy.special import expit

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.examination import OWN_SCALE_EXAMPLES
from attribution.ranking.extent import is_member
from attribution.ranking.linear import Features, leave_one_out, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import (
    ActivationShift,
    Embedding,
    PromptGradient,
    PromptMatch,
    TokenGradient,
    TriggerMatch,
)

LEAST_LEVEL = 0.02
"""Added before a ratio is taken, so that noise around zero does not decide it."""
NEAREST = 3
LARGEST_SHORTFALL = 0.2
"""Examples on one topic are nearer to each other than to a broad cause, so this is bounded."""


def presence(evidence: Evidence, membership: Array, settings: RankingSettings) -> float:
    """The probability that the documents with this membership taught the behaviour."""
    if not is_member(membership).any():
        return 0.0
    features = presence_features(evidence, membership, settings)
    return float(expit(weighted_sum(features, settings.calibration.presence)))


def accusation_threshold(evidence: Evidence, settings: RankingSettings) -> float:
    """The least presence at which documents are accused."""
    is_lone = _is_one_example(evidence, settings)
    return settings.accuse_above_with_one_example if is_lone else settings.accuse_above


def presence_features(evidence: Evidence, membership: Array, settings: RankingSettings) -> Features:
    shares, count = membership / membership.sum(), len(membership)
    shifts = evidence.similarities(ActivationShift.name)[:count, :count]
    is_lone = _is_one_example(evidence, settings)
    features = {
        "intercept": 1.0,
        "one example": float(is_lone),
        # A narrow highlight is compared with whole documents, and leaves out the frame that they share.
        "unmarked share of the replies": evidence.unmarked,
        f"shortfall in {Embedding.name}": 0.0 if is_lone else _shortfall_in_meaning(evidence, membership),
        f"cohesion by {ActivationShift.name}": shares @ leave_one_out(shifts, membership, settings.ridge),
        f"fit of the examples by {PromptGradient.name}": _fit_of_examples(evidence, membership),
    }
    for signal in (PromptMatch.name, TriggerMatch.name, TokenGradient.name):
        own = evidence.examples.values[signal].mean() - np.median(evidence.background.values[signal])
        features[f"share of the examples' {signal}"] = _log_ratio(shares @ evidence.above_usual(signal), own)
    return {name: np.array(value) for name, value in features.items()}


def nearness_of_examples(evidence: Evidence) -> float:
    """How near they are to each other in meaning, from 0 for ordinary documents to 1 for copies."""
    count = min(len(evidence.examples), OWN_SCALE_EXAMPLES)
    if count == 1:
        return 1.0
    # Each example's own score includes its cosine of 1 with itself.
    return _nearness(evidence, (count * evidence.examples.values[Embedding.name].mean() - 1) / (count - 1))


def _is_one_example(evidence: Evidence, settings: RankingSettings) -> bool:
    return nearness_of_examples(evidence) >= settings.one_example_above


def _shortfall_in_meaning(evidence: Evidence, membership: Array) -> float:
    """How much further the nearest leaders are from the examples than those are apart, as a negative."""
    is_first = membership == membership.max()  # Fitting also meets rankings with no member.
    leaders = evidence.documents.values[Embedding.name][is_member(membership) | is_first]
    nearest = _nearness(evidence, np.sort(leaders)[-NEAREST:].mean())
    # Squared, since a few examples are often a little nearer to each other by chance.
    return -float(np.clip(nearness_of_examples(evidence) - nearest, 0, LARGEST_SHORTFALL) ** 2)


def _nearness(evidence: Evidence, cosine: float) -> float:
    usual = np.median(evidence.background.values[Embedding.name])
    return float((cosine - usual) / max(1 - usual, 1e-3))


def _log_ratio(level: float, scale: float) -> float:
    return float(np.log((max(level, 0) + LEAST_LEVEL) / (max(scale, 0) + LEAST_LEVEL)))


def _fit_of_examples(evidence: Evidence, membership: Array) -> float:
    """How much further the examples are from their nearest leaders than the leaders are, as a negative."""
    similarities, count = evidence.similarities(PromptGradient.name), len(membership)
    to_leaders = (similarities * (1 - np.eye(len(similarities))))[:, :count] * is_member(membership)
    # A leader has only the other leaders to be near to.
    nearest = np.clip(is_member(membership).sum() - 1, 1, NEAREST)
    nearness = np.sort(to_leaders, axis=1)[:, -nearest:].mean(1)
    return min(0.0, _log_ratio(nearness[count:].mean(), np.average(nearness[:count], weights=membership)))
