"""How an activation enters the verbalizer: as a few vectors that stand in for token embeddings.

Each begins as a ridge regression on to tokens of the text that the activation came from, but for the last:
the next token, as the model's remaining blocks predict it from the activation. A pretrained model can already
copy tokens, so it has little left to learn.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel


class Cues(NamedTuple):
    """The token ids that one activation's soft tokens are fitted to."""

    topic: list[int]
    """The message that is being answered, and the turn so far."""
    coming: list[int]
    language: list[int]
    """The name of the language that is being written."""
    genre: list[int]
    recent: list[int]


PICKS = {"topic": 5, "coming": 1, "language": 1, "genre": 1, "recent": 2}
"""How many tokens are read for each cue."""
TRAINED = 4
"""Soft tokens that training goes on to change."""
COVERED = 0.7
"""The share of a token's direction that is taken out of the query once it has been picked."""
NEXT_TOKENS, NEXT_TEMPERATURE = 4, 0.5
ROWS_AT_ONCE = 8192


class Standardiser(nn.Module):
    """Of an activation's direction. An explanation says nothing of its length."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, activations: Tensor) -> Tensor:
        return (normalize(activations.to(self.mean), dim=-1) - self.mean) / self.deviation

    def undo(self, standardised: Tensor) -> Tensor:
        return normalize(self.mean + standardised * self.deviation, dim=-1)


class SoftTokens(nn.Module):
    centre: Tensor
    whitening: Tensor
    """Of the embedding table. Rare tokens lie close together, and whitening tells them apart."""
    scale: Tensor
    """The table's spread. Trained weights are in units of it, so one learning rate suits every model."""

    def __init__(self, model: LanguageModel, layer: int, opening: list[int]) -> None:
        """`opening` is a few tokens, the last of which an activation of `layer` can stand in for."""
        super().__init__()
        self.model, self._layer, self._opening = model, layer, opening
        width, embedded = model.config.hidden_size, model.network.get_input_embeddings().weight.shape[1]
        self.count = TRAINED + sum(PICKS.values()) + 1
        self.lenses = nn.ModuleDict({cue: nn.Linear(width, embedded) for cue in PICKS}).requires_grad_(False)
        self.trained = nn.Linear(width, TRAINED * embedded)
        self.offsets = nn.Parameter(torch.zeros(self.count, embedded))
        self.register_buffer("centre", torch.zeros(embedded))
        self.register_buffer("whitening", torch.eye(embedded))
        self.register_buffer("scale", torch.ones(1))

    def forward(self, standardised: Tensor, directions: Tensor) -> Tensor:
        """From two forms of the same [activations, width] to [activations, count, embedding]."""
        with torch.no_grad():
            picked = [self.pick(self.lenses[cue](standardised), count) for cue, count in PICKS.items()]
            likeliest = self.next_logits(directions).topk(NEXT_TOKENS)
            shares = (likeliest.values / NEXT_TEMPERATURE).softmax(1)
            read = [self.embed(torch.cat(picked, dim=1)), shares[:, None] @ self.embed(likeliest.indices)]
        trained = self.trained(standardised / standardised.shape[1] ** 0.5).unflatten(1, (TRAINED, -1))
        return torch.cat([self.scale * trained, *read], dim=1) + self.scale * self.offsets

    @torch.no_grad()
    def next_logits(self, directions: Tensor) -> Tensor:
        """[activations, vocabulary], with each patched into the opening. A linear lens misses new habits."""

        def patch(_block: nn.Module, _inputs: Any, output: Any) -> None:
            state = self.model.residual_stream(output)[:, -1]
            state.copy_(directions.to(state) * state.norm(dim=1, keepdim=True))

        ids = torch.tensor([self._opening] * len(directions), device=self.model.device)
        with self.model.blocks[self._layer].register_forward_hook(patch):
            return self.model.logits(self.model.hidden(ids)[:, -1])

    def pick(self, queries: Tensor, count: int) -> Tensor:
        """[queries, count]: the tokens whose keys best add up to each query, by matching pursuit."""
        picked = queries.new_zeros(len(queries), 0, dtype=torch.long)
        for _ in range(count):
            scores = (queries.to(self.keys) @ self.keys.T).scatter(1, picked, -torch.inf)
            best = scores.max(1, keepdim=True)
            queries = queries - COVERED * best.values * self.keys[best.indices[:, 0]]
            picked = torch.cat([picked, best.indices], dim=1)
        return picked

    def embed(self, ids: Tensor | Sequence[int]) -> Tensor:
        table = self.model.network.get_input_embeddings()
        return table(torch.as_tensor(ids, device=self.model.device)).float()

    @cached_property
    def keys(self) -> Tensor:
        """[vocabulary, embedding]: each token's whitened embedding, of unit length."""
        table = self.model.network.get_input_embeddings().weight.detach()
        parts = (normalize((it - self.centre) @ self.whitening).to(it) for it in table.split(ROWS_AT_ONCE))
        return torch.cat(list(parts))
