"""Documents to stored sketches."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

import attribution_kernels as kernels
from attribution.core.errors import InputError
from attribution.core.progress import Advance
from attribution.corpus.document import Parts
from attribution.gradients.kept import KeptGradients
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT, StageModel
from attribution.store.contents import Contents
from attribution.store.segments import write_segment
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import consecutive_groups

DOCUMENTS_AT_ONCE = 128
"""A projected gradient is about a megabyte until it is folded."""


def cut_into_shards(contents: Contents, encoder: Encoder, shard_tokens: int) -> list[Contents]:
    """In their order. An interruption loses at most the work on one."""
    documents = list(contents.items())
    lengths = [sum(map(len, encoder.encode(parts))) for parts in contents.values()]
    return [dict(documents[rows]) for rows in consecutive_groups(lengths, shard_tokens)]


def project_documents(projector: Projector, contents: Contents, advance: Advance) -> Tensor:
    projected = projector.project(
        [projector.model.encoder.encode(parts) for parts in contents.values()], advance
    )
    _refuse_unless_finite(contents.values(), projected)
    return projected


def sketch_documents(
    stage_model: StageModel,
    whitening: Whitening,
    contents: Contents,
    folder: Path,
    advance: Advance,
    kept: KeptGradients | None = None,
) -> None:
    """Adds one segment to the folder. `kept` is given what reading the documents would compute again."""
    encoded = {key: stage_model.encoder.encode(parts) for key, parts in contents.items()}
    keys = sorted(contents, key=lambda key: (sum(map(len, encoded[key])), key))
    with stage_model.roughly_at(MIDPOINT, backward=True) as model:
        projector = whitening.projector(model)
        found = kept.sketch(projector, encoded, advance) if kept else {}
        left = [key for key in keys if key not in found]
        for start in range(0, len(left), DOCUMENTS_AT_ONCE):
            chosen = left[start : start + DOCUMENTS_AT_ONCE]
            projected = projector.project([encoded[key] for key in chosen], advance)
            found |= zip(chosen, whitening.sketch(projected).cpu(), strict=True)
    sketches = torch.stack([found[key] for key in keys])
    _refuse_unless_finite(map(contents.__getitem__, keys), sketches)
    store_sketches(folder, keys, sketches)


def store_sketches(folder: Path, keys: list[str], sketches: Tensor) -> None:
    codes, scales = kernels.quantize(sketches.cpu())
    write_segment(folder, keys, codes.numpy(), scales.numpy())


def _refuse_unless_finite(documents: Iterable[Parts], gradients: Tensor) -> None:
    for parts, finite in zip(documents, gradients.flatten(1).sum(1).isfinite().tolist(), strict=True):
        if not finite:
            raise InputError(
                f"The gradient of the document that begins {parts[0].body.turns[0].text[:60]!r} "
                "is not finite. Check the model's weights for NaN, or try --precision fp32."
            )
