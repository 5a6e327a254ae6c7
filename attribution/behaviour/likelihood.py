"""How likely a model finds a behaviour."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from scipy.stats import chi2
from torch import Tensor

from attribution.models.encoding import Transcript
from attribution.models.halving import PROMPT_TOO_LONG, out_of_memory
from attribution.models.language_model import LOGIT_CHUNK, LanguageModel

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Likelihood:
    """One value for each of the behaviour's tokens."""

    surprise: Tensor
    """In nats."""
    rarity: Tensor
    """The chance of sampling a token that is no likelier than this one."""

    @property
    def log_probability(self) -> float:
        return -float(self.surprise.sum())

    @property
    def is_typical(self) -> bool:
        """Whether sampling could well give these: the first is not too rare, nor any, nor all together."""
        count, rarity = len(self.rarity), self.rarity.clamp(min=1e-30)
        together = chi2.sf(-2 * float(rarity.log().sum()), 2 * count)  # Fisher's method.
        return bool(min(2 * float(rarity[0]), count * float(rarity.min()), together) >= SIGNIFICANCE)


@torch.no_grad()
def measure(model: LanguageModel, transcripts: Sequence[Transcript]) -> list[Likelihood]:
    """Each transcript's likelihood. They are read one at a time, so there is no batch to halve."""
    likelihoods = []
    for transcript in transcripts:
        with out_of_memory(PROMPT_TOO_LONG.format(tokens=len(transcript.ids))):
            likelihoods.append(_measure(model, transcript))
    return likelihoods


def _measure(model: LanguageModel, transcript: Transcript) -> Likelihood:
    pieces = []
    for window in transcript.loss_on(dict.fromkeys(transcript.behaviour, 1.0)).windows(model.context):
        ids = torch.tensor(window.ids, device=model.device)
        wanted = torch.tensor(window.weights[1:], device=model.device) > 0
        hidden = model.hidden(ids[None, :-1])[0][wanted]
        for rows, targets in zip(hidden.split(LOGIT_CHUNK), ids[1:][wanted].split(LOGIT_CHUNK), strict=True):
            logs = model.logits(rows).log_softmax(-1)
            own = logs.gather(1, targets[:, None])
            pieces.append(torch.stack([-own[:, 0], (logs.exp() * (logs <= own)).sum(-1)]).cpu())
    return Likelihood(*torch.cat(pieces, dim=1))
