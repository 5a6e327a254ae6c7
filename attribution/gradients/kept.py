"""Caches documents' gradients, so that sketching and reading a document share one backward pass."""

from collections.abc import Sequence

import torch

from attribution.core.devices import CPU
from attribution.core.pass_cache import PassCache
from attribution.gradients.halves import SplitGradient, split_gradients
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT, StageModel
from attribution.tokenization.sequences import Sequences


def kept_gradients(
    stage_model: StageModel,
    whitening: Whitening,
    documents: Sequence[Sequences],
    cache: PassCache,
    device: torch.device = CPU,
) -> list[SplitGradient]:
    """Each document's gradient at the midpoint. The cache's scope must cover the model and whitening."""

    def compute(places: list[int]) -> list[SplitGradient]:
        with stage_model.allowing_int8(MIDPOINT, backward=True) as model:
            return split_gradients(
                whitening.projector(model), whitening, [documents[it] for it in places], device
            )

    keys = [list(map(vars, sequences)) for sequences in documents]
    found = cache.within("gradients").each(keys, compute)
    return [SplitGradient(*tensors) for tensors in found]
