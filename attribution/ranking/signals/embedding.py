"""The cosine of a document's best passage with the examples' mean embedding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.signal import Query, Scale, Scores


class Embedding:
    """Tells one fact from another where the model's activations mostly show the sentence's form."""

    name, scale = "embedding", Scale.SQUARED

    def __init__(self, query: Query) -> None:
        self._query = _passages(query.examples).mean(0)

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        return Scores(_passages(documents) @ self._query)


def _passages(documents: Sequence[DocumentFeatures]) -> Tensor:
    return torch.stack([document.passage for document in documents if document.passage is not None])
