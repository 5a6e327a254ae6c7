"""Relevance feedback: more like the documents that a reviewer confirmed, and fewer like the rejected.

The fitted score is the prior mean of a Gaussian process over the documents' gradients and activations.
A review is an observation of its document's true score, and the posterior moves similar documents with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attribution.causes.cut import Ranking, is_member, membership
from attribution.ranking.evidence import Evidence
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import ActivationShift, PromptGradient, PromptMatch


@dataclass(frozen=True)
class Feedback:
    """The documents that a reviewer confirmed or rejected, by content hash."""

    confirmed: frozenset[str] = frozenset()
    rejected: frozenset[str] = frozenset()

    @property
    def reviewed(self) -> list[str]:
        return sorted(self.confirmed | self.rejected)

    def steer(
        self, keys: Sequence[str], evidence: Evidence, prior: Ranking, settings: RankingSettings
    ) -> Ranking:
        is_confirmed, is_rejected = (
            np.array([key in it for key in keys]) for it in (self.confirmed, self.rejected)
        )
        if not (seen := is_confirmed | is_rejected).any():
            return prior
        is_leader = is_member(prior.membership)
        guilty = np.median(prior.scores[is_leader])
        innocent = np.median(prior.scores[~is_leader]) if not is_leader.all() else prior.scores.min()
        observed = np.where(is_confirmed, prior.scores.clip(min=guilty), prior.scores.clip(max=innocent))
        kernel = evidence.between_documents(PromptGradient, ActivationShift, PromptMatch)
        noisy = kernel[np.ix_(seen, seen)] + settings.ridge * np.eye(seen.sum())
        posterior = prior.scores + kernel[:, seen] @ np.linalg.solve(noisy, (observed - prior.scores)[seen])
        scores = np.where(seen, observed, posterior)
        return Ranking(scores, np.where(seen, is_confirmed, membership(evidence, scores, settings)))
