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
"""By layer and side."""


def random_signs(seed: str, count: int) -> Tensor:
    """+1 or -1, from a hash rather than a generator so that no library version or device can change them."""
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
        """Give the `layer_count` of a stored whitening, which is of the model's last layers.

        Projectors that share `matrices` draw each only once.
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
        """The fixed projection of a layer's "input" or "output" side, for rows like those given."""
        if (layer, side) not in self._matrices:
            signs = random_signs(f"{layer}/{side}", like.shape[1] * self.side)
            self._matrices[layer, side] = signs.view(-1, self.side).to(like)
        return self._matrices[layer, side].to(like)

    def project(self, documents: Sequence[Sequences], advance: Advance | None = None) -> Tensor:
        """[documents, layers, side, side]. A document with no trained token is all zeros."""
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
        """Zeros of [rows, layers, side, side]. Each layer's lie together, so adding to them is quick."""
        return torch.zeros(len(self.layers), rows, self.side, self.side, device=self.model.device).transpose(
            0, 1
        )

    def add_squares(
        self, projected: Tensor, layer: str, inputs: Tensor, gradients: Tensor, offsets: Tensor, rows: Tensor
    ) -> None:
        """Adds one layer's projected gradient over each stretch of `offsets` to its row of `projected`."""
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
    """Each batch's indices and result. Out of memory, it halves the batch, then recomputes activations."""

    def attempt(indices: list[int]) -> Result:
        batch = batch_of(windows, indices)
        if len(indices) > 1:
            return run(batch, False)
        with suppress(torch.OutOfMemoryError):
            return run(batch, False)
        return run(batch, True)

    return model.passes(windows, attempt)
