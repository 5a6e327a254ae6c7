"""One backward pass for a document, however often it is sketched or read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from attribution.core.devices import CPU
from attribution.core.pass_cache import PassCache
from attribution.gradients.halves import SplitGradient, split_bytes, split_gradients
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT, StageModel
from attribution.models.models import Models
from attribution.tokenization.sequences import Sequences


def kept_gradients(
    stage_model: StageModel,
    whitening: Whitening,
    documents: Sequence[Sequences],
    cache: PassCache,
    device: torch.device = CPU,
) -> list[SplitGradient]:
    """Each document's gradient at the midpoint. The cache's scope covers the model and the whitening."""

    def compute(places: list[int]) -> list[SplitGradient]:
        with stage_model.allowing_int8(MIDPOINT, backward=True) as model:
            return split_gradients(
                whitening.projector(model), whitening, [documents[it] for it in places], device
            )

    return [SplitGradient(*tensors) for tensors in cache.each(list(map(gradient_key, documents)), compute)]


def gradient_key(document: Sequences) -> object:
    return ["gradient", list(map(vars, document))]


@dataclass(frozen=True)
class Keeping:
    """Where `index` leaves the gradients of the documents that it sketches, so that no trace repeats them."""

    folder: Path
    documents: int
    trained_tokens: int

    def cache(self, models: Models) -> PassCache | None:
        """None unless all of them fit in half of it. Of a larger corpus, a trace would find few there."""
        cache = PassCache.at(self.folder)
        size = split_bytes(models.model.at(MIDPOINT), self.documents, self.trained_tokens)
        return cache.within(models.identity) if 2 * size <= cache.most_bytes else None
