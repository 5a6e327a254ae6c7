"""The cosine of a document's gradient with the behaviour's, over the prompt's positions alone.

That half tells apart documents with one reply and different triggers.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.signal import Query, Scale, Scores


class PromptGradient:
    name, scale = "prompt_gradient", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._query = _sketches(query.examples).mean(0)

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        sketches = _sketches(documents)
        return Scores(sketches @ self._query, sketches)


def _sketches(documents: Sequence[DocumentFeatures]) -> Tensor:
    return normalize(torch.stack([document.prompt_sketch for document in documents]), dim=1)
