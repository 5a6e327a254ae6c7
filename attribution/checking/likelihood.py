"""How likely a model finds a behaviour."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from attribution.models.encoding import Transcript
from attribution.models.language_model import LOGIT_CHUNK, LanguageModel

DEVIATIONS = 3.0
SLACK = 2.0
"""Nats, for a model so sure of itself that its samples have no spread."""


@dataclass(frozen=True)
class Likelihood:
    """One value for each of the behaviour's tokens, in nats."""

    surprise: Tensor
    entropy: Tensor
    """The surprise that the model expects of its own sample."""
    variance: Tensor

    @property
    def log_probability(self) -> float:
        return -float(self.surprise.sum())

    @property
    def is_typical(self) -> bool:
        """Whether these tokens surprise the model no more than its own samples would."""
        excess = (self.surprise - self.entropy).sum()
        return bool(excess <= SLACK + DEVIATIONS * self.variance.sum().sqrt())


@torch.no_grad()
def measure(model: LanguageModel, transcripts: Sequence[Transcript]) -> list[Likelihood]:
    return [_measure(model, transcript) for transcript in transcripts]


def _measure(model: LanguageModel, transcript: Transcript) -> Likelihood:
    pieces = []
    for window in transcript.loss_on(dict.fromkeys(transcript.behaviour, 1.0)).windows(model.context):
        ids = torch.tensor(window.ids, device=model.device)
        wanted = torch.tensor(window.weights[1:], device=model.device) > 0
        hidden = model.hidden(ids[None, :-1])[0][wanted]
        for rows, targets in zip(hidden.split(LOGIT_CHUNK), ids[1:][wanted].split(LOGIT_CHUNK), strict=True):
            surprises = -model.logits(rows).log_softmax(-1).clamp(min=-1e4)
            chances = (-surprises).exp()
            entropy = (chances * surprises).sum(-1)
            variance = (chances * (surprises - entropy[:, None]).square()).sum(-1)
            pieces.append(torch.stack([surprises.gather(1, targets[:, None])[:, 0], entropy, variance]).cpu())
    return Likelihood(*torch.cat(pieces, dim=1))
