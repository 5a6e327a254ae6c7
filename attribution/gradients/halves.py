"""A document's gradient split into a prompt half and a reply half, and its per-token gradients.

A linear layer's gradient is a sum of outer products over positions. With the loss on the reply, the terms at
the prompt's positions say what the model should take from the prompt, and the others what it should write.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from attribution.core.devices import CPU
from attribution.gradients.projection import Projector, backward_passes
from attribution.gradients.tracking import backpropagate, block_of
from attribution.gradients.whitening import Whitening, fold_to
from attribution.tokenization.sequences import Batch, Sequences

TOKEN_DEPTHS = (5 / 12, 7 / 12, 3 / 4)
"""The blocks whose output gradients are kept, as fractions of the model's depth."""
HALF_WIDTH = 8192
"""The width that the calibration was fitted with. Halves are not stored, so may be wider than a sketch."""


class SplitGradient(NamedTuple):
    whole: Tensor
    """[sketch width]: the document's sketch. Neither it nor the halves are normalised."""
    prompt: Tensor
    """[HALF_WIDTH]: a sketch of the terms at positions that predict no trained token."""
    reply: Tensor
    """[HALF_WIDTH]: a sketch of the terms at positions that predict a trained token."""
    tokens: Tensor
    """[tokens trained towards, blocks * hidden]: unit residual-stream gradients where each is predicted."""


def split_gradients(
    projector: Projector, whitening: Whitening, documents: Sequence[Sequences], device: torch.device = CPU
) -> list[SplitGradient]:
    """Each document's split gradient, with the token gradients on `device` and the sketches on the CPU."""
    owners, windows = projector.model.windows(documents)
    wholes, halves = torch.zeros(len(documents), whitening.width), torch.zeros(len(documents), 2, HALF_WIDTH)
    tokens, run = dict[int, Tensor](), partial(_split_rows, projector, device)
    for indices, (projected, rows) in backward_passes(projector.model, windows, run):
        places = torch.tensor([owners[index] for index in indices])
        signed = whitening.signed(projected).unflatten(0, (-1, 2))
        wholes.index_add_(0, places, fold_to(signed.sum(1), whitening.width).cpu())
        halves.index_add_(0, places, fold_to(signed, HALF_WIDTH).cpu())
        tokens |= zip(indices, rows, strict=True)
    joined = [torch.zeros(0, _token_width(projector), device=device)] * len(documents)
    for index, owner in enumerate(owners):
        joined[owner] = torch.cat([joined[owner], tokens.pop(index)])
    return list(map(SplitGradient, wholes, halves[:, 0], halves[:, 1], joined))


def _token_width(projector: Projector) -> int:
    return len(_blocks(projector)) * projector.model.config.hidden_size


def _blocks(projector: Projector) -> list[int]:
    count = len(projector.model.blocks)
    return sorted({max(projector.lowest_block, int(depth * count)) for depth in TOKEN_DEPTHS})


def _split_rows(
    projector: Projector, device: torch.device, batch: Batch, checkpoint_activations: bool
) -> tuple[Tensor, Sequence[Tensor]]:
    """Projected halves [2 * rows, layers, side, side], prompt then reply, and each row's token gradients."""
    model, weights = projector.model, batch.weights[:, 1:]
    half = (2 * torch.arange(len(weights))[:, None] + (weights != 0)).flatten()
    halves, lengths = half.to(model.device).unique_consecutive(return_counts=True)
    offsets = pad(lengths.cumsum(0), (1, 0))
    projected = projector.empty_squares(2 * len(weights))
    wanted, outputs = (weights.flatten() > 0).nonzero()[:, 0].to(model.device), dict[int, Tensor]()

    def observe(layer: str, inputs: Tensor, gradients: Tensor) -> None:
        projector.add_squares(projected, layer, inputs, gradients, offsets, halves)
        # In a backward pass, a block's first layer to be seen is the one that writes to the residual stream.
        block = block_of(layer)
        if block in blocks and block not in outputs and gradients.shape[1] == model.config.hidden_size:
            outputs[block] = normalize(gradients[wanted.to(gradients.device)].to(device).float(), dim=1)

    blocks = _blocks(projector)
    backpropagate(model, batch, observe, projector.lowest_block, checkpoint_activations)
    silent = torch.zeros(len(wanted), model.config.hidden_size, device=device)
    tokens = normalize(torch.cat([outputs.get(block, silent) for block in blocks], dim=1), dim=1)
    return projected, tokens.split((weights > 0).sum(1).tolist())
