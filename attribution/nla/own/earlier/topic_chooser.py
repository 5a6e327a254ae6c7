"""The topics of format 4: a read-out proposes candidates, and a small network picks among them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from attribution.nla.decoding import with_gumbel_noise
from attribution.nla.own.earlier.readouts import TOPIC_WIDTH, Readouts
from attribution.nla.own.earlier.template import Description

TOPICS = 6
CANDIDATES = 128
SHARPNESS = 20.0
COVERED = 0.5
"""The share of a word's direction that is taken out of the query once the word has been said."""
MOST_HIDDEN_WIDTH = 512
STEM_LETTERS = 5
RULED_OUT = -1e4


class Proposal(NamedTuple):
    """All that the choice needs from the frozen read-outs, with a row for each activation."""

    standardised: Tensor
    meanings: Tensor
    candidates: Tensor
    is_said: Tensor
    """Whether a candidate is a form of a token that the explanation quotes anyway."""


class TopicChooser(nn.Module):
    log_prior: Tensor

    def __init__(self, readouts: Readouts) -> None:
        super().__init__()
        self._readouts = [readouts]  # In a list, so that its weights are not saved twice.
        width = len(readouts.mean)
        hidden = min(width, MOST_HIDDEN_WIDTH)
        self.from_activation, self.from_said = nn.Linear(width, hidden), nn.Linear(TOPIC_WIDTH, hidden)
        self.to_query = nn.Linear(hidden, TOPIC_WIDTH, bias=False)
        self.register_buffer("log_prior", torch.zeros(len(readouts.topics)))
        self.to(readouts.mean.device)
        self._stem_numbers = {_stem(word): number for number, word in enumerate(readouts.topics)}
        self._stems = self._numbered(readouts.topics)

    @torch.no_grad()
    def propose(self, activations: Tensor, descriptions: Sequence[Description]) -> Proposal:
        [readouts] = self._readouts
        standardised = readouts.standardise(activations)
        meanings = normalize(readouts.topic(standardised), dim=1)
        scores = SHARPNESS * meanings @ readouts.topic_keys.T + self.log_prior
        candidates = scores.topk(min(CANDIDATES, scores.shape[1])).indices
        quoted = self._numbered([word for d in descriptions for word in (d.token, d.expected, d.alternative)])
        is_said = (self._stems[candidates][..., None] == quoted.view(len(descriptions), 1, -1)).any(2)
        return Proposal(standardised, meanings, candidates, is_said)

    def forward(self, proposal: Proposal, temperatures: Tensor, generator: torch.Generator) -> Tensor:
        """[activations, topics]"""
        standardised, query, candidates, is_said = proposal
        keys, stems = self._readouts[0].topic_keys[candidates], self._stems[candidates]
        rows, hidden = torch.arange(len(keys)), self.from_activation(standardised)
        said, steps = torch.zeros_like(query), []
        for _ in range(min(TOPICS, candidates.shape[1])):
            learned = 0.2 * self.to_query(gelu(hidden + 4 * self.from_said(said)))
            logits = SHARPNESS * (keys @ (query + learned)[..., None])[..., 0] + self.log_prior[candidates]
            picked = with_gumbel_noise(
                temperatures, generator, logits.masked_fill(is_said, RULED_OUT)
            ).argmax(1)
            key = keys[rows, picked]
            query = normalize(query - COVERED * (query * key).sum(1, keepdim=True) * key, dim=1)
            said, is_said = said + key, is_said | (stems == stems[rows, picked, None])
            steps.append(picked)
        return candidates.gather(1, torch.stack(steps, dim=1))

    def _numbered(self, words: Sequence[str]) -> Tensor:
        numbers = [self._stem_numbers.get(_stem(word), -1) for word in words]
        return torch.tensor(numbers, device=self.log_prior.device)


def _stem(word: str) -> str:
    return word.strip().lower()[:STEM_LETTERS].removesuffix("s")
