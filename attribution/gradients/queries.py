"""A behaviour as a sketch, to be compared with those of documents."""

from collections.abc import Sequence

from torch import Tensor

from attribution.errors import InputError
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.encoding import Transcript
from attribution.models.interpolation import MIDPOINT, StageModel


def behaviour_sketch(stage: StageModel, whitening: Whitening, transcripts: Sequence[Transcript]) -> Tensor:
    losses = [[transcript.loss_on(dict.fromkeys(transcript.behaviour, 1.0))] for transcript in transcripts]
    sketches = whitening.sketch(Projector(stage.at(MIDPOINT)).project(losses))
    if not sketches.isfinite().all():
        raise InputError(
            "The report's gradient is not finite. Check the weights for NaN, or try --precision fp32."
        )
    return sketches.mean(0)
