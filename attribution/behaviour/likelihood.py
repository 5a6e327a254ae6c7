"""How likely a model finds a behaviour."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from scipy.stats import chi2
from torch import Tensor

from attribution.models.halving import PROMPT_TOO_LONG, out_of_memory
from attribution.models.language_model import LOGIT_CHUNK, LanguageModel
from attribution.tokenization.encoding import Transcript

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Likelihood:
    """How likely a behaviour's tokens are. Each tensor is [behaviour tokens]."""

    surprise: Tensor
    """Negative log-probability, in nats."""
    rarity: Tensor
    """The chance of sampling a token that is no likelier than this one."""

    @property
    def log_probability(self) -> float:
        return -float(self.surprise.sum())

    @property
    def is_typical(self) -> bool:
        """Whether this is a plausible sample, by the rarity of the first token, the rarest and all."""
        count, rarity = len(self.rarity), self.rarity.clamp(min=1e-30)
        together = chi2.sf(-2 * float(rarity.log().sum()), 2 * count)  # Fisher's method.
        return bool(min(2 * float(rarity[0]), count * float(rarity.min()), together) >= SIGNIFICANCE)


@torch.no_grad()
def measure(model: LanguageModel, transcripts: Sequence[Transcript]) -> list[Likelihood]:
    return [_measure(model, transcript) for transcript in transcripts]


@torch.no_grad()
def expected_tokens(model: LanguageModel, transcript: Transcript, weights: Sequence[float]) -> Tensor:
    """[vocabulary]: the weighted sum of the predicted distributions at the behaviour's tokens."""
    shares, total = torch.tensor(weights, device=model.device), torch.zeros(())
    for logs, _ in _predictions(model, transcript):
        total, shares = total + (shares[: len(logs)] @ logs.exp()).cpu(), shares[len(logs) :]
    return total


def _measure(model: LanguageModel, transcript: Transcript) -> Likelihood:
    pieces = []
    for logs, targets in _predictions(model, transcript):
        own = logs.gather(1, targets[:, None])
        pieces.append(torch.stack([-own[:, 0], (logs.exp() * (logs <= own)).sum(-1)]).cpu())
    return Likelihood(*torch.cat(pieces, dim=1))


def _predictions(model: LanguageModel, transcript: Transcript) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields log-probabilities [chunk, vocabulary] and their targets [chunk], over the behaviour."""
    with out_of_memory(PROMPT_TOO_LONG.format(tokens=len(transcript.ids))):
        for window in transcript.loss_on(dict.fromkeys(transcript.behaviour, 1.0)).windows(model.context):
            ids = torch.tensor(window.ids, device=model.device)
            wanted = torch.tensor(window.weights[1:], device=model.device) > 0
            hidden, targets = model.hidden(ids[None, :-1])[0][wanted], ids[1:][wanted]
            for rows, own in zip(hidden.split(LOGIT_CHUNK), targets.split(LOGIT_CHUNK), strict=True):
                yield model.logits(rows).log_softmax(-1), own
