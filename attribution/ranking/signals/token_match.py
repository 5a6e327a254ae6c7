"""`lesson_score`: whether a document taught something at the very point where the behaviour happens.

Each of the behaviour's tokens is matched with the document's token that is predicted from the most similar
activations, and the match counts only as far as training made that token likelier.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, best_matches
from attribution.ranking.signals.signal import Query, Scale, Scores

LEARNED_NATS = 3.0
"""A token whose log-probability rose by this much counts 63%."""
ONSET_SHARE = 0.35
"""The weight reserved for the onset token: the trigger alone decides it, and later tokens follow from it."""


class TokenMatch:
    name, scale = "token_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._directions = Standardiser(query, _both_checkpoints)
        self._targets = torch.cat(list(map(self._directions, query.examples)))
        self._gains = torch.cat([example.gains for example in query.examples]).clamp(min=1)
        self._weights = ((1 - ONSET_SHARE) * query.weights + ONSET_SHARE * query.is_onset) / len(
            query.examples
        )

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        gains = torch.cat([it.gains for it in documents])
        learned = 1 - (-gains / LEARNED_NATS).exp()
        # Where the same words are right, the base partly predicted them, so they gained less.
        # The discount is sqrt(min(1, the document's gain / the example's)).
        as_much = self._gains.rsqrt(), gains.sqrt()
        best = best_matches(self._targets, list(map(self._directions, documents)), learned, as_much).scores
        return Scores(self._weights @ best)


def _both_checkpoints(document: DocumentFeatures) -> Tensor:
    return document.tuned if document.base is None else torch.cat([document.tuned, document.base], dim=1)
