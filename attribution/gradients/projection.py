"""Per-document weight gradients, projected on both sides to a small square for each layer."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

import attribution_kernels as kernels
from attribution.core.errors import InputError
from attribution.core.progress import Advance
from attribution.gradients.tracking import backpropagate, block_of, linear_layers
from attribution.models.language_model import LanguageModel
from attribution.models.sequences import Batch, TokenSequence, batches

SIDE = 32
SKIPPED_DEPTH = 1 / 3
"""The lowest blocks add little to a ranking, and a backward pass through them adds a fifth to its cost."""


def random_signs(seed: str, count: int) -> Tensor:
    """+1 or -1, from a hash rather than a generator so that no library version or device can change them."""
    stream = hashlib.shake_256(seed.encode()).digest((count + 7) // 8)
    return torch.from_numpy(np.unpackbits(np.frombuffer(stream, np.uint8))[:count]).float() * 2 - 1


class Projector:
    def __init__(self, model: LanguageModel, layer_count: int | None = None) -> None:
        """Give the `layer_count` of a stored whitening, which is of the model's last layers."""
        self.model = model
        names, skipped = list(linear_layers(model)), int(SKIPPED_DEPTH * len(model.blocks))
        self.layers = names[-layer_count:] if layer_count else [n for n in names if block_of(n) >= skipped]
        self.lowest_block = block_of(self.layers[0]) if self.layers else skipped
        self._slots = {name: slot for slot, name in enumerate(self.layers)}
        self._matrices: dict[tuple[str, str], Tensor] = {}

    def matrix(self, layer: str, side: str, like: Tensor) -> Tensor:
        """The fixed projection of a layer's "input" or "output" side, for rows like those given."""
        if (layer, side) not in self._matrices:
            signs = random_signs(f"{layer}/{side}", like.shape[1] * SIDE)
            self._matrices[layer, side] = signs.view(-1, SIDE).to(like)
        return self._matrices[layer, side].to(like)

    def project(self, documents: Sequence[Sequence[TokenSequence]], advance: Advance | None = None) -> Tensor:
        """[documents, layers, SIDE, SIDE]. A document with no trained token is all zeros."""
        projected = torch.zeros(len(documents), len(self.layers), SIDE, SIDE, device=self.model.device)
        owners, windows = self.model.windows(documents)
        for batch in batches(windows, self.model.batch_tokens):
            rows = torch.tensor([owners[index] for index in batch.indices], device=projected.device)
            projected.index_add_(
                0, rows, self._project_within_memory([windows[i] for i in batch.indices], batch)
            )
            if advance:
                advance(len(batch.indices) * len(documents) / len(windows))
        if advance and not windows:
            advance(len(documents))
        return projected

    def _project_within_memory(self, rows: list[TokenSequence], batch: Batch) -> Tensor:
        """Out of memory, it halves the batch, and then recomputes a lone row's activations."""
        with suppress(torch.OutOfMemoryError):
            return self._project_rows(batch)
        if len(rows) > 1:
            self.model.batch_tokens = min(self.model.batch_tokens, batch.ids.numel() // 2)
            return self.project([[row] for row in rows])
        with suppress(torch.OutOfMemoryError):
            return self._project_rows(batch, frugal=True)
        raise InputError(
            f"The GPU ran out of memory on a document of {len(rows[0]):,} tokens. Free some, "
            "or try --precision bf16, --quantize 4bit or a smaller --max-length."
        )

    def _project_rows(self, batch: Batch, frugal: bool = False) -> Tensor:
        rows, width = batch.ids[:, 1:].shape
        projected = torch.zeros(rows, len(self.layers), SIDE, SIDE, device=self.model.device)
        # Padding lies after the last trained token, so it gets no gradient and adds nothing.
        offsets = torch.arange(rows + 1, device=projected.device) * width

        def observe(layer: str, inputs: Tensor, gradients: Tensor) -> None:
            inputs = inputs.to(gradients.dtype)
            matrices = self.matrix(layer, "input", inputs), self.matrix(layer, "output", gradients)
            squares = kernels.sketch(inputs, gradients, *matrices, offsets.to(inputs.device))
            projected[:, self._slots[layer]] += squares.to(projected.device)

        backpropagate(self.model, batch, observe, self.lowest_block, frugal)
        return projected
