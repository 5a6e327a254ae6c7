"""Whether a document's prompt has the trigger, or words that the model reads alike. Zero with no trigger."""

from collections.abc import Sequence

import torch

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, TokenMatcher
from attribution.ranking.signals.signal import Query, Scale, Scores


class TriggerMatch:
    name, scale = "trigger_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, Standardiser(query, lambda document: document.prompt))
        inside = [
            position in query.trigger.get(number, ())
            for number, example in enumerate(query.examples)
            for position in example.prompt_positions.tolist()
        ]
        # A phrase that ordinary documents also have, such as "What is", tells few of them apart.
        rarity = torch.tensor(inside) * (1 - self._matcher.background_mean)
        self._weights = self._matcher.shares(rarity) * rarity

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        return Scores(self._weights @ self._matcher.match(documents).scores)
