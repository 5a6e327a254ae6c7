"""A behaviour as a sketch, to be compared with those of documents."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.errors import InputError
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.tokenization.sequences import TokenSequence


def behaviour_sketch(projector: Projector, whitening: Whitening, examples: Sequence[TokenSequence]) -> Tensor:
    """[width]: the normalised mean of the examples' unit sketches, so that every example counts equally."""
    sketches = whitening.sketch(projector.project([[example] for example in examples]))
    if not all(finite := sketches.isfinite().all(1).tolist()):
        raise InputError(
            f"The gradient of example {finite.index(False) + 1} of the report is not finite. "
            "Check the model's weights for NaN, or try --precision fp32."
        )
    return normalize(sketches.mean(0), dim=0)
