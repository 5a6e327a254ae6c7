"""`lesson_score`: whether a document taught something at the very point where the behaviour happens.

Each of the behaviour's tokens is matched with the document's token that is predicted from the most similar
activations, and the match counts only as far as training made that token likelier.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

import attribution_kernels as kernels
from attribution.ranking.readings import Reading
from attribution.ranking.signals.matching import Standardiser
from attribution.ranking.signals.signal import Query, Scale, Scores

LEARNED_NATS = 3.0
"""A token whose log-probability rose by this much counts 63%."""
ONSET_SHARE = 0.35
"""Only the first token is decided by the trigger alone; later ones follow from it, whatever brought it on."""


class TokenMatch:
    name, scale = "token_match", Scale.LINEAR

    def __init__(self, query: Query) -> None:
        self._directions = Standardiser(query, _both_checkpoints)
        self._targets = torch.cat(list(map(self._directions, query.examples))).to(query.device)
        self._gains = torch.cat([example.gains for example in query.examples]).clamp(min=1).to(query.device)
        self._weights = ((1 - ONSET_SHARE) * query.weights + ONSET_SHARE * query.is_onset) / len(
            query.examples
        )

    def score(self, documents: Sequence[Reading]) -> Scores:
        device = self._targets.device
        tokens = torch.cat([self._directions(document).to(device) for document in documents])
        gains = torch.cat([document.gains for document in documents]).to(device)
        offsets = pad(torch.tensor([len(document.gains) for document in documents]).cumsum(0), (1, 0))
        learned = 1 - (-gains / LEARNED_NATS).exp()
        # Where the same words are right, the base partly predicted them, so they gained less.
        # The discount is sqrt(min(1, the document's gain / the example's)).
        as_much = self._gains.rsqrt(), gains.sqrt()
        best, _ = kernels.best_matches(self._targets, tokens, learned, offsets.to(device), discount=as_much)
        return Scores(self._weights @ best.cpu())


def _both_checkpoints(reading: Reading) -> Tensor:
    return reading.tuned if reading.base is None else torch.cat([reading.tuned, reading.base], dim=1)
