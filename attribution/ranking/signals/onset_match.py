"""Whether a document taught something new at a point like the one where the behaviour begins.

The activations there come before any word of the behaviour, so they say what brought it on. Any stock reply
matches them, so the score is capped by `ActivationShift`, which matches the whole behaviour.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from attribution.ranking.features import DocumentFeatures, in_groups
from attribution.ranking.signals.activation_shift import ActivationShift
from attribution.ranking.signals.matching import Standardiser, TokenMatcher, shift
from attribution.ranking.signals.signal import Query, Scale, Scores

AHEAD = 4
"""Gains are summed over this many tokens: the first alone is often an "I" that the base expected too."""


class OnsetMatch:
    name, scale = "onset_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._is_onset = query.is_onset
        own = torch.cat(list(map(_gain_ahead, query.examples)))[self._is_onset].mean().clamp(min=1)
        # Where the prompt called for the same reply, the base partly predicted it, so it gained less.
        self._matcher = TokenMatcher(
            query, Standardiser(query, shift), lambda it: (_gain_ahead(it) / own).clamp(max=1).sqrt()
        )
        self._whole = ActivationShift(query)
        # The two signals have different medians on ordinary documents, so the cap is shifted by the gap.
        at_onset, whole = (
            torch.cat([score(group).values for group in in_groups(query.background)])
            for score in (self._at_onset, self._whole.score)
        )
        self._offset = at_onset.quantile(0.5) - whole.quantile(0.5)

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        at_onset = self._at_onset(documents)
        ceiling = self._whole.score(documents).values + self._offset
        return at_onset._replace(values=torch.minimum(at_onset.values, ceiling.clamp(min=0)))

    def _at_onset(self, documents: Sequence[DocumentFeatures]) -> Scores:
        """Uncapped scores. Each document's vector is its activation shift at the tokens that matched."""
        matches = self._matcher.match(documents)
        credit = matches.credit(self._is_onset.float())
        return Scores(matches.scores[self._is_onset].mean(0), matches.directions(credit))


def _gain_ahead(document: DocumentFeatures) -> Tensor:
    totals = pad(document.gains, (1, AHEAD - 1)).cumsum(0)
    return totals[AHEAD:] - totals[:-AHEAD]
