"""How an activation enters the verbalizer: as a few vectors that stand in for token embeddings.

Most are tokens that linear lenses read from it, such as those of its topic. The last is the next token, as
the model's remaining blocks predict it. A pretrained model can already copy, so it has little left to learn.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel


class Part(IntEnum):
    """Of a transcript. Each holds the topic in directions of its own, so each has a lens for it."""

    MESSAGE = 0
    HEADER = 1
    OPENING = 2
    """The header's last token, where the model chooses how to begin its reply."""
    REPLY = 3


class Cues(NamedTuple):
    """The token ids that one activation's soft tokens are fitted to. A lens skips the rows that have none."""

    part: Part
    topic: list[int]
    """The message that is being answered, and the turn so far."""
    coming: list[int]
    """Those after the next."""
    language: list[int]
    """The name of the language that is being written."""
    genre: list[int]
    previous: list[int]
    current: list[int]


PART_WORDS = (" user", " not", " will", " saying")
"""The soft token that tells the verbalizer each part: a word that its descriptions have."""
TOPIC_PICKS = 5
LENSES = ("coming", "language", "genre", "previous", "current")
"""Each of these cues is read as one token."""
TRAINED = 3
"""Soft tokens that training goes on to change."""
COVERED = 0.7
"""The share of a token's direction that is taken out of the query once it has been picked."""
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
        self.count = TRAINED + 1 + TOPIC_PICKS + len(LENSES) + 1
        words = model.encoder.tokenizer(list(PART_WORDS), add_special_tokens=False)["input_ids"]
        self._part_ids = torch.tensor([ids[-1:] for ids in words], device=model.device)
        self.part = nn.Linear(width, len(Part))
        self.topics = nn.ModuleList(nn.Linear(width, embedded) for _ in Part)
        self.lenses = nn.ModuleDict({cue: nn.Linear(width, embedded) for cue in LENSES})
        self.language_of_token = nn.Linear(embedded, embedded)
        self.requires_grad_(False)
        self.trained = nn.Linear(width, TRAINED * embedded)
        self.offsets = nn.Parameter(torch.zeros(self.count, embedded))
        self.register_buffer("centre", torch.zeros(embedded))
        self.register_buffer("whitening", torch.eye(embedded))
        self.register_buffer("scale", torch.ones(1))

    def forward(self, standardised: Tensor, next_tokens: Tensor) -> Tensor:
        """From [activations, width] and a token id for each, to [activations, count, embedding]."""
        parts = self.part(standardised).argmax(1)
        topics = torch.stack([lens(standardised) for lens in self.topics])[parts, torch.arange(len(parts))]
        queries = {cue: normalize(lens(standardised)) for cue, lens in self.lenses.items()}
        # The lens alone takes a subject such as Paris for its language, and misses a fine-tune's switch.
        queries["language"] += normalize(self.language_of_token(self.keys[next_tokens].float()))
        others = self.pick(torch.cat(list(queries.values())), 1)
        read = [self._part_ids[parts], self.pick(topics, TOPIC_PICKS), *others.chunk(len(LENSES))]
        read.append(next_tokens[:, None].to(others))
        trained = self.trained(standardised / standardised.shape[1] ** 0.5).unflatten(1, (TRAINED, -1))
        soft = torch.cat([self.scale * trained, self.embed(torch.cat(read, dim=1)).detach()], dim=1)
        return soft + self.scale * self.offsets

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
