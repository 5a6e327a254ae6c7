"""How an activation enters the verbalizer of formats 1 to 3: a marker, and a soft token for each field."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel

TEMPERATURE = 0.5
"""Of the read-outs. Below 1, since a blend of many words is hard to copy from."""

Jitter = Callable[[Tensor], Tensor]
"""Adds noise to a read-out's logits, so that their best is a sample."""


def no_jitter(logits: Tensor) -> Tensor:
    return logits


class SoftTokens(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model = model
        start = self.embed([":"])[0]
        self.marker = nn.Linear(len(start), len(start), device=start.device)
        self._marker_scale = float(start.std()) / len(start) ** 0.5
        self.register_buffer("mean", torch.zeros_like(start))
        self.register_buffer("deviation", torch.ones_like(start))

    def standardise(self, activations: Tensor) -> Tensor:
        return (normalize(activations.to(self.mean), dim=-1) - self.mean) / self.deviation

    def forward(self, activations: Tensor, jitter: Jitter) -> Tensor:
        """[activations, 1 + fields, width]"""
        standardised = self.standardise(activations)
        with torch.no_grad():
            soft = self.fields(standardised, jitter)
        return torch.stack([self.marker(standardised * self._marker_scale).float(), *soft], dim=1)

    def fields(self, standardised: Tensor, jitter: Jitter) -> list[Tensor]:
        raise NotImplementedError

    @torch.no_grad()
    def embed(self, words: Sequence[str]) -> Tensor:
        tokenizer, device = self.model.encoder.tokenizer, self.model.device
        blank = tokenizer.encode("\n", add_special_tokens=False)[-1:]
        rows = [ids or blank for ids in tokenizer(list(words), add_special_tokens=False)["input_ids"]]
        ids = torch.tensor([token for row in rows for token in row], device=device)
        lengths = torch.tensor([len(row) for row in rows], device=device)
        return torch.segment_reduce(
            self.model.network.get_input_embeddings()(ids).float(), "mean", lengths=lengths
        )
