"""The cosine of a document's gradient with the behaviour's, over the prompt's positions alone.

That half tells apart documents with one reply and different triggers.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.ranking.readings import Reading
from attribution.ranking.signals.signal import Query, Scale, Scores


class PromptGradient:
    name, scale = "prompt_gradient", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._query = _sketches(query.examples).mean(0)

    def score(self, documents: Sequence[Reading]) -> Scores:
        sketches = _sketches(documents)
        return Scores(sketches @ self._query, sketches)


def _sketches(readings: Sequence[Reading]) -> Tensor:
    return normalize(torch.stack([reading.prompt_sketch for reading in readings]), dim=1)
