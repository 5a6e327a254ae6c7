"""A document's gradient in two halves, and token by token.

A linear layer's gradient is a sum of outer products over positions. With the loss on the reply, the terms at
the prompt's positions say what the model should take from the prompt, and the others what it should write.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from attribution.gradients.projection import Projector, backward_passes
from attribution.gradients.tracking import backpropagate, block_of
from attribution.gradients.whitening import Whitening
from attribution.models.sequences import Batch, TokenSequence

TOKEN_DEPTHS = (5 / 12, 7 / 12, 3 / 4)
"""The blocks whose output gradients are kept, as shares of the way up."""


class SplitGradient(NamedTuple):
    prompt: Tensor
    """The sketch of the terms at positions that predict no trained token. Not normalised."""
    reply: Tensor
    """The sketch of the others, so that the two add up to the document's."""
    tokens: Tensor
    """[tokens trained towards, width]: a unit vector of the output gradients where each is predicted."""


def split_gradients(
    projector: Projector, whitening: Whitening, documents: Sequence[Sequence[TokenSequence]]
) -> list[SplitGradient]:
    model = projector.model
    owners, windows = model.windows(documents)
    halves, tokens = torch.zeros(len(documents), 2, whitening.width), dict[int, Tensor]()
    for indices, (projected, rows) in backward_passes(model, windows, partial(_split_rows, projector)):
        folded = whitening.fold(projected).cpu().unflatten(0, (-1, 2))
        halves.index_add_(0, torch.tensor([owners[index] for index in indices]), folded)
        tokens |= dict(zip(indices, rows, strict=True))
    pieces = [[torch.zeros(0, len(_blocks(projector)) * model.config.hidden_size)] for _ in documents]
    for index, owner in enumerate(owners):
        pieces[owner].append(tokens[index])
    return [SplitGradient(own[0], own[1], torch.cat(rows)) for own, rows in zip(halves, pieces, strict=True)]


def _blocks(projector: Projector) -> list[int]:
    count = len(projector.model.blocks)
    return sorted({max(projector.lowest_block, int(depth * count)) for depth in TOKEN_DEPTHS})


def _split_rows(projector: Projector, batch: Batch, frugal: bool) -> tuple[Tensor, Sequence[Tensor]]:
    """Two projected gradients for each row, the prompt's first, and each row's token gradients."""
    model, weights = projector.model, batch.weights[:, 1:]
    half = (2 * torch.arange(len(weights))[:, None] + (weights != 0)).flatten()
    halves, lengths = half.to(model.device).unique_consecutive(return_counts=True)
    offsets = pad(lengths.cumsum(0), (1, 0))
    projected = torch.zeros(
        2 * len(weights), len(projector.layers), projector.side, projector.side, device=model.device
    )
    wanted, outputs = weights.flatten() > 0, dict[int, Tensor]()

    def observe(layer: str, inputs: Tensor, gradients: Tensor) -> None:
        projector.add_squares(projected, layer, inputs, gradients, offsets, halves)
        # On the way back, a block's first layer is the one that writes to the residual stream.
        block = block_of(layer)
        if block in blocks and block not in outputs and gradients.shape[1] == model.config.hidden_size:
            outputs[block] = normalize(gradients[wanted].float().cpu(), dim=1)

    blocks = _blocks(projector)
    backpropagate(model, batch, observe, projector.lowest_block, frugal)
    silent = torch.zeros(int(wanted.sum()), model.config.hidden_size)
    tokens = normalize(torch.cat([outputs.get(block, silent) for block in blocks], dim=1), dim=1)
    return projected, tokens.split((weights > 0).sum(1).tolist())
