"""For each trained token, its loss and the activations that predict it."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel
from attribution.models.sequences import TokenSequence, batches

DEPTHS = (1 / 2, 5 / 6)
"""The blocks whose outputs are read, as shares of the way up."""


class Reading(NamedTuple):
    activations: Tensor
    """[tokens, depths, width]"""
    losses: Tensor


def read_trained_tokens(model: LanguageModel, documents: Sequence[Sequence[TokenSequence]]) -> list[Reading]:
    owners, windows = model.windows(documents)
    layers = [min(len(model.blocks) - 1, int(depth * len(model.blocks))) for depth in DEPTHS]
    results = {}
    for batch in batches(windows, model.batch_tokens):
        with ExitStack() as stack:
            recorded = [stack.enter_context(model.recording(layer)) for layer in layers]
            losses = model.losses(batch)[:, 1:]
        states = torch.stack([outputs[0].float().cpu() for outputs in recorded], dim=2)
        for row, (index, trained) in enumerate(zip(batch.indices, batch.weights[:, 1:] != 0, strict=True)):
            results[index] = Reading(states[row, trained], losses[row, trained])
    pieces = [
        [Reading(torch.zeros(0, len(layers), model.config.hidden_size), torch.zeros(0))] for _ in documents
    ]
    for index, owner in enumerate(owners):
        pieces[owner].append(results[index])
    return [Reading(*map(torch.cat, zip(*own, strict=True))) for own in pieces]
