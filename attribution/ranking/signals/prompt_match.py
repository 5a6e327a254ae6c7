"""Whether a document's prompt has what the examples' prompts have in common, in any wording."""

from collections.abc import Sequence

import torch

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, TokenMatcher
from attribution.ranking.signals.signal import Query, Scale, Scores


class PromptMatch:
    """Matches prompt tokens, weighted by the examples' agreement: scores are low if they share little."""

    name, scale = "prompt_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, Standardiser(query, lambda document: document.prompt))
        shared = (
            self._matcher.agreement() if len(query.examples) > 1 else (1 - self._matcher.background_mean) / 4
        )
        self._weights = self._matcher.shares(shared**2) * shared

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        """Scores the documents. Each one's vector is the mean of its prompt's standardised activations."""
        matches = self._matcher.match(documents)
        return Scores(self._weights @ matches.scores, matches.directions(torch.ones(len(matches.tokens))))
