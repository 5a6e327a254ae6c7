"""Documents to stored sketches."""

from pathlib import Path

import torch
from torch import Tensor

import attribution_kernels as kernels
from attribution.core.errors import InputError
from attribution.core.progress import Advance
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT, StageModel
from attribution.store.contents import Contents
from attribution.store.segments import write_segment

DOCUMENTS_AT_ONCE = 128
"""A projected gradient is about a megabyte until it is folded."""


def project_documents(projector: Projector, contents: Contents, advance: Advance) -> Tensor:
    projected = projector.project(
        [projector.model.encoder.encode(parts) for parts in contents.values()], advance
    )
    for key, finite in zip(contents, projected.sum((1, 2, 3)).isfinite().tolist(), strict=True):
        if not finite:
            opening = contents[key][0].body.turns[0].text[:60]
            raise InputError(
                f"The gradient of the document that begins {opening!r} is not finite. "
                "Check the model's weights for NaN, or try --precision fp32."
            )
    return projected


def sketch_documents(
    stage_model: StageModel, whitening: Whitening, contents: Contents, folder: Path, advance: Advance
) -> None:
    """Adds one segment to the folder."""
    lengths = {key: sum(map(len, stage_model.encoder.encode(parts))) for key, parts in contents.items()}
    keys = sorted(contents, key=lambda key: (lengths[key], key))
    sketches = []
    with stage_model.roughly_at(MIDPOINT, backward=True) as model:
        projector = whitening.projector(model)
        for start in range(0, len(keys), DOCUMENTS_AT_ONCE):
            chunk = {key: contents[key] for key in keys[start : start + DOCUMENTS_AT_ONCE]}
            sketches.append(whitening.sketch(project_documents(projector, chunk, advance)).cpu())
    store_sketches(folder, keys, torch.cat(sketches))


def store_sketches(folder: Path, keys: list[str], sketches: Tensor) -> None:
    codes, scales = kernels.quantize(sketches.cpu())
    write_segment(folder, keys, codes.numpy(), scales.numpy())
