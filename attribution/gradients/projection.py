"""Per-document weight gradients, projected on both sides to a small square for each layer."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from torch import Tensor

import attribution_kernels as kernels
from attribution.core.progress import Advance
from attribution.core.settings import SketchSettings
from attribution.gradients.checking import check_gradients
from attribution.gradients.tracking import backpropagate, block_of, linear_layers
from attribution.models.halving import Result
from attribution.models.language_model import LanguageModel
from attribution.tokenization.sequences import Batch, Sequences, TokenSequence, batch_of

Matrices = dict[tuple[str, str], Tensor]
"""Projection matrices, by layer name and side ("input" or "output")."""


def random_signs(seed: str, count: int) -> Tensor:
    """[count] of +1 or -1, from a hash, so that no library version or device can change them."""
    stream = hashlib.shake_256(seed.encode()).digest((count + 7) // 8)
    return torch.from_numpy(np.unpackbits(np.frombuffer(stream, np.uint8))[:count]).float() * 2 - 1


class Projector:
    def __init__(
        self,
        model: LanguageModel,
        layer_count: int | None = None,
        settings: SketchSettings | None = None,
        matrices: Matrices | None = None,
    ) -> None:
        """Covers the last `layer_count` linear layers, or by default those above `settings.skipped_depth`.

        Projectors that share `matrices` generate each matrix only once.
        """
        settings = settings or SketchSettings()
        self.model, self.side = model, settings.side
        names, skipped = list(linear_layers(model)), int(settings.skipped_depth * len(model.blocks))
        self.layers = names[-layer_count:] if layer_count else [n for n in names if block_of(n) >= skipped]
        self.lowest_block = block_of(self.layers[0]) if self.layers else skipped
        check_gradients(model, self.lowest_block)
        self._slots = {name: slot for slot, name in enumerate(self.layers)}
        self._matrices = {} if matrices is None else matrices

    def matrix(self, layer: str, side: str, like: Tensor) -> Tensor:
        """[width, side]: a layer's fixed "input" or "output" projection, for `like` [tokens, width]."""
        if (layer, side) not in self._matrices:
            signs = random_signs(f"{layer}/{side}", like.shape[1] * self.side)
            self._matrices[layer, side] = signs.view(-1, self.side).to(like)
        return self._matrices[layer, side].to(like)

    def project(self, documents: Sequence[Sequences], advance: Advance | None = None) -> Tensor:
        """Projected gradients, [documents, layers, side, side]. Zero for one with no trained token."""
        projected = torch.zeros(
            len(documents), len(self.layers), self.side, self.side, device=self.model.device
        )
        owners, windows = self.model.windows(documents)
        for indices, squares in backward_passes(self.model, windows, self._project_rows):
            projected.index_add_(
                0, torch.tensor([owners[i] for i in indices], device=squares.device), squares
            )
            if advance:
                advance(len(indices) * len(documents) / len(windows))
        if advance and not windows:
            advance(len(documents))
        return projected

    def empty_squares(self, rows: int) -> Tensor:
        """Zeros of [rows, layers, side, side], contiguous by layer so that adding to a layer is quick."""
        return torch.zeros(len(self.layers), rows, self.side, self.side, device=self.model.device).transpose(
            0, 1
        )

    def add_squares(
        self, projected: Tensor, layer: str, inputs: Tensor, gradients: Tensor, offsets: Tensor, rows: Tensor
    ) -> None:
        """Adds a layer's projected gradient over the ith token span of `offsets` to `projected[rows[i]]`."""
        inputs = inputs.to(gradients.dtype)
        matrices = self.matrix(layer, "input", inputs), self.matrix(layer, "output", gradients)
        squares = kernels.sketch(inputs, gradients, *matrices, offsets.to(inputs.device))
        projected[:, self._slots[layer]].index_add_(0, rows, squares.to(projected.device))

    def _project_rows(self, batch: Batch, checkpoint_activations: bool) -> Tensor:
        rows, width = batch.ids[:, 1:].shape
        projected = self.empty_squares(rows)
        # Padding lies after the last trained token, so it gets no gradient and adds nothing.
        numbers = torch.arange(rows + 1, device=projected.device)
        observe = partial(self.add_squares, projected, offsets=numbers * width, rows=numbers[:-1])
        backpropagate(self.model, batch, observe, self.lowest_block, checkpoint_activations)
        return projected


def backward_passes(
    model: LanguageModel,
    windows: Sequence[TokenSequence],
    run: Callable[[Batch, bool], Result],
) -> Iterator[tuple[list[int], Result]]:
    """Yields each batch's indices and result. Out of memory, it halves the batch, then checkpoints."""

    def attempt(indices: list[int]) -> Result:
        batch = batch_of(windows, indices)
        if len(indices) > 1:
            return run(batch, False)
        with suppress(torch.OutOfMemoryError):
            return run(batch, False)
        return run(batch, True)

    return model.passes(windows, attempt)
