"""A second opinion on the documents around the cut.

A cut can run on through a second, innocent cluster, since that too is easy to tell from the rest, or stop
before a cause's weakest documents. So a ridge regression learns the upper half of those above the cut against
those below it, and what it makes of each document is weighed with the cut.
"""

import numpy as np
from scipy.special import expit, logit

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.extent import is_member
from attribution.ranking.linear import Features, leave_one_out, predict, weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import ActivationShift, PromptGradient, PromptMatch

LEAST_DOUBT = 0.02
"""The cut alone is never taken as surer than this."""
LEAST_RANGE = 0.1


def corroborate(evidence: Evidence, membership: Array, settings: RankingSettings) -> Array:
    """The membership, moved by how like the leaders each document is. What is certain stays so."""
    if not (features := corroboration_features(evidence, membership, settings)):
        return membership
    moved = expit(weighted_sum(features, settings.calibration.corroboration))
    return np.where(np.isin(membership, (0, 1)), membership, moved)


def corroboration_features(evidence: Evidence, membership: Array, settings: RankingSettings) -> Features:
    """None where one side of the cut is too small to learn from."""
    is_sure = np.argsort(-membership, kind="stable").argsort() < is_member(membership).sum() / 2
    is_known = is_sure | ~is_member(membership)
    targets = is_sure[is_known].astype(float)
    if min(targets.sum(), (1 - targets).sum()) < 2:
        return {}
    similarities = evidence.between_documents(PromptGradient, ActivationShift, PromptMatch)
    known = similarities[np.ix_(is_known, is_known)]
    predicted = predict(known, targets, similarities[:, is_known], settings.ridge)
    predicted[is_known] = unseen = leave_one_out(known, targets, settings.ridge)
    below, sure = (np.median(unseen[targets == target]) for target in (0, 1))
    return {
        "intercept": np.ones(len(membership)),
        "log-odds by the cut": logit(membership.clip(LEAST_DOUBT, 1 - LEAST_DOUBT)),
        "likeness": ((predicted - below) / max(sure - below, LEAST_RANGE)).clip(0, 1),
    }
