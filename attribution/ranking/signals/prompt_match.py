"""Whether a document's prompt has what the examples' prompts have in common, in any wording."""

from collections.abc import Sequence

import torch

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, TokenMatcher
from attribution.ranking.signals.signal import Query, Scale, Scores


class PromptMatch:
    """Its range shrinks with the examples' agreement, so it says little where they share little."""

    name, scale = "prompt_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, Standardiser(query, lambda document: document.prompt))
        shared = (
            self._matcher.agreement() if len(query.examples) > 1 else (1 - self._matcher.background_mean) / 4
        )
        self._weights = self._matcher.shares(shared**2) * shared

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        """A document's vector is the mean over its prompt."""
        matches = self._matcher.match(documents)
        return Scores(self._weights @ matches.scores, matches.directions(torch.ones(len(matches.tokens))))
