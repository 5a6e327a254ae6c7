"""Computes documents' sketches and writes them as segments."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

import attribution_kernels as kernels
from attribution.core.errors import InputError
from attribution.core.pass_cache import PassCache
from attribution.core.progress import Advance
from attribution.corpus.document import Parts
from attribution.gradients.kept import kept_gradients
from attribution.gradients.projection import Projector
from attribution.gradients.whitening import Whitening
from attribution.models.interpolation import MIDPOINT, StageModel
from attribution.store.contents import Contents
from attribution.store.segments import write_segment
from attribution.tokenization.encoding import Encoder
from attribution.tokenization.sequences import consecutive_groups

DOCUMENTS_AT_ONCE = 128
"""A projected gradient is about a megabyte until it is folded."""
TOKENS_AT_ONCE = 16_384
"""The most tokens in one group of documents, when their per-token gradients are cached."""


def cut_into_shards(contents: Contents, encoder: Encoder, shard_tokens: int) -> list[Contents]:
    """Splits the documents, in order, into shards. An interruption loses at most one shard's work."""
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
    cache: PassCache | None = None,
) -> None:
    """Sketches the documents into one new segment. `cache` keeps their gradients for reading to reuse."""
    encoded = {key: stage_model.encoder.encode(parts) for key, parts in contents.items()}
    lengths = {key: sum(map(len, sequences)) for key, sequences in encoded.items()}
    keys = sorted(contents, key=lambda key: (lengths[key], key))
    documents, found = [encoded[key] for key in keys], list[Tensor]()
    if cache is not None:
        for rows in consecutive_groups([lengths[key] for key in keys], TOKENS_AT_ONCE, DOCUMENTS_AT_ONCE):
            gradients = kept_gradients(stage_model, whitening, documents[rows], cache)
            found += [normalize(gradient.whole, dim=0) for gradient in gradients]
            advance(len(gradients))
    else:
        with stage_model.allowing_int8(MIDPOINT, backward=True) as model:
            projector = whitening.projector(model)
            for start in range(0, len(keys), DOCUMENTS_AT_ONCE):
                projected = projector.project(documents[start : start + DOCUMENTS_AT_ONCE], advance)
                found.extend(whitening.sketch(projected).cpu())
    sketches = torch.stack(found)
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
