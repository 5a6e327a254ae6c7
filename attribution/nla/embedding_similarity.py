"""Whether one model descends from another, judged by a few of their embedding weights."""

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel

SIGNATURE_VALUES = 256
LEAST_SIMILARITY = 0.7
"""Fine-tunes keep their base's signature at a cosine above 0.9; unrelated weights lie near 0."""


def signature(embeddings: Tensor) -> Tensor:
    rows = embeddings[:SIGNATURE_VALUES].detach().float().cpu()
    rows = rows - rows.mean(0)
    return rows[torch.arange(len(rows)), torch.arange(len(rows)) % rows.shape[1]]


def signature_of(model: LanguageModel) -> Tensor:
    return signature(model.network.get_input_embeddings().weight)


def has_similar_embeddings(model: LanguageModel, other: Tensor) -> bool:
    own = signature_of(model)
    return own.shape == other.shape and float(torch.cosine_similarity(own, other, dim=0)) > LEAST_SIMILARITY
