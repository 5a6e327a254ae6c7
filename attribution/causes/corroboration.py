"""A second opinion on the doubtful documents above the cut.

A cut can run on through a second, innocent cluster, since that too is easy to tell from the rest. So a ridge
regression learns the surest documents against those below the cut, and judges the ones between.
"""

import numpy as np
from numpy.typing import NDArray

from attribution.ranking.evidence import Array, Evidence
from attribution.ranking.linear import leave_one_out, predict
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import ActivationShift, PromptGradient, PromptMatch


def corroborate(evidence: Evidence, membership: Array, settings: RankingSettings) -> Array:
    """The membership, lowered for each doubtful document that is too unlike the surest."""
    is_sure = surest(membership, evidence.copies, settings.doubt_among_surest)
    is_known = is_sure | (membership < 0.5)
    targets, count = is_sure[is_known].astype(float), len(membership)
    if min(targets.sum(), (1 - targets).sum()) < 2:
        return membership
    views = (PromptGradient, ActivationShift, PromptMatch)
    similarities = np.mean([evidence.similarities(view.name)[:count, :count] for view in views], axis=0)
    known = similarities[np.ix_(is_known, is_known)]
    unseen = leave_one_out(known, targets, settings.ridge)
    below, sure = (np.median(unseen[targets == target]) for target in (0, 1))
    predicted = predict(known, targets, similarities[:, is_known], settings.ridge)
    is_unlike = ~is_known & (predicted < below + settings.least_likeness * (sure - below))
    return np.where(is_unlike, settings.uncorroborated, membership)


def surest(membership: Array, copies: Array, doubt: float) -> NDArray[np.bool_]:
    """The most documents above the cut of which at most this share is expected to lie below it."""
    order = np.argsort(-membership, kind="stable")
    expected = ((1 - membership) * copies)[order].cumsum() / copies[order].cumsum()
    return (membership >= 0.5) & (expected <= doubt)[order.argsort()]
