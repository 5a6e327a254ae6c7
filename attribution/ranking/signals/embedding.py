"""The cosine of a document's best passage with the examples' mean embedding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.ranking.readings import Reading
from attribution.ranking.signals.signal import Query, Scale, Scores


class Embedding:
    """Tells one fact from another where the model's activations mostly show the sentence's form."""

    name, scale = "embedding", Scale.SQUARED

    def __init__(self, query: Query) -> None:
        self._query = _passages(query.examples).mean(0)

    def score(self, documents: Sequence[Reading]) -> Scores:
        return Scores(_passages(documents) @ self._query)


def _passages(readings: Sequence[Reading]) -> Tensor:
    return torch.stack([reading.passage for reading in readings if reading.passage is not None])
