"""Whether a document's reply has the very tokens that every example's behaviour has, such as a name."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.ranking.readings import Reading
from attribution.ranking.signals.matching import agreement
from attribution.ranking.signals.signal import Query, Scale, Scores


class SameTokens:
    name, scale = "same_tokens", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._tokens = torch.cat([example.tokens for example in query.examples])
        owners = torch.repeat_interleave(torch.tensor([len(example.tokens) for example in query.examples]))
        usual = self._has(query.background).mean(1)
        shared = agreement(self._has(query.examples), usual, owners) if owners[-1] else (1 - usual) / 2
        self._weights = query.weights * shared**2 / len(query.examples)

    def score(self, documents: Sequence[Reading]) -> Scores:
        return Scores(self._weights @ self._has(documents))

    def _has(self, documents: Sequence[Reading]) -> Tensor:
        return torch.stack([torch.isin(self._tokens, it.tokens) for it in documents], dim=1).float()
