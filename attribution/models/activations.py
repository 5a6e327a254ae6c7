"""A forward pass's activations and losses, token by token."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor

from attribution.core.devices import CPU
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import Batch, Sequences, batch_of

DEPTHS = (1 / 6, 1 / 2, 5 / 6)
"""Relative depths of the blocks whose outputs are read. The lowest mostly encodes the token's identity."""


class Activations(NamedTuple):
    """One row per position of a document, up to its last trained token, without the attention sink."""

    states: Tensor
    """[positions, depths, width]"""
    positions: Tensor
    targets: Tensor
    """The token that each position predicts."""
    weights: Tensor
    """Each target's weight in the loss."""
    losses: Tensor


class TrainedTokens(NamedTuple):
    activations: Tensor
    """[tokens, depths - 1, width]: the states that predict each trained token, without the lowest depth."""
    losses: Tensor


def read_activations(
    model: LanguageModel, documents: Sequence[Sequences], device: torch.device = CPU
) -> list[Activations]:
    """Each document's activations and losses. `states` is put on `device`, and the rest on the CPU."""
    owners, windows = model.windows(documents)
    layers = [min(len(model.blocks) - 1, int(depth * len(model.blocks))) for depth in DEPTHS]

    def read(indices: list[int]) -> tuple[Batch, Tensor, Tensor]:
        batch = batch_of(windows, indices)
        with ExitStack() as stack:
            recorded = [stack.enter_context(model.recording(layer)) for layer in layers]
            losses = model.losses(batch)[:, 1:]
        return batch, losses, torch.stack([outputs[0].to(device) for outputs in recorded], dim=2).float()

    results = {}
    for indices, (batch, losses, states) in model.passes(windows, read):
        for row, index in enumerate(indices):
            window, weights = windows[index], batch.weights[row, 1:]
            # The first position is an attention sink, whose activations dwarf the rest.
            kept = slice(0 if weights[0] else 1, len(window) - 1)
            positions, targets = torch.arange(kept.start, kept.stop) + window.start, batch.labels[row, 1:]
            results[index] = Activations(
                states[row, kept], positions, targets[kept], weights[kept], losses[row, kept]
            )
    none, no_ids = torch.zeros(0), torch.zeros(0, dtype=torch.long)
    no_states = torch.zeros(0, len(layers), model.config.hidden_size, device=device)
    pieces = [[Activations(no_states, no_ids, no_ids, none, none)] for _ in documents]
    for index, owner in enumerate(owners):
        pieces[owner].append(results[index])
    return [Activations(*map(torch.cat, zip(*own, strict=True))) for own in pieces]


def read_trained_tokens(model: LanguageModel, documents: Sequence[Sequences]) -> list[TrainedTokens]:
    return [
        TrainedTokens(read.states[read.weights != 0, 1:], read.losses[read.weights != 0])
        for read in read_activations(model, documents)
    ]
