"""Which of a document's tokens carry its gradient score."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

import attribution_kernels as kernels
from attribution.gradients.projection import Projector, backward_passes
from attribution.gradients.tracking import backpropagate
from attribution.gradients.whitening import Whitening
from attribution.tokenization.sequences import Batch, TokenSequence


def score_tokens(
    projector: Projector, whitening: Whitening, query: Tensor, sequences: Sequence[TokenSequence]
) -> list[Tensor]:
    """[tokens] per sequence: each token's term in the query's dot product with the unnormalised sketch."""
    squares = dict(zip(projector.layers, whitening.transpose(query), strict=True))
    scores = [torch.zeros(len(sequence)) for sequence in sequences]
    owners, windows = projector.model.windows([[sequence] for sequence in sequences])
    run = partial(_score_rows, projector, squares)
    for indices, rows in backward_passes(projector.model, windows, run):
        for index, row in zip(indices, rows, strict=True):
            window = windows[index]
            scores[owners[index]][window.start : window.start + len(window)] += row[: len(window)]
    return scores


def _score_rows(
    projector: Projector, squares: dict[str, Tensor], batch: Batch, checkpoint_activations: bool
) -> Tensor:
    predicts = batch.weights[:, 1:] != 0
    terms = torch.zeros(predicts.numel(), device=projector.model.device)

    def observe(layer: str, inputs: Tensor, gradients: Tensor) -> None:
        inputs = inputs.to(gradients.dtype)
        input_factors = projector.matrix(layer, "input", inputs)
        output_factors = projector.matrix(layer, "output", gradients) @ squares[layer].to(gradients)
        terms.add_(kernels.token_scores(inputs, gradients, input_factors, output_factors).to(terms.device))

    backpropagate(projector.model, batch, observe, projector.lowest_block, checkpoint_activations)
    # A position that predicts a trained token is credited to that token; one in a prompt, to itself.
    by_position = terms.cpu().view_as(predicts)
    credited = torch.zeros_like(batch.weights)
    credited[:, 1:] += by_position * predicts
    credited[:, :-1] += by_position * ~predicts
    return credited
