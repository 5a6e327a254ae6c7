"""What every NLA can do, whichever format it was saved in."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.settings import ModelSettings
from attribution.models.checkpoints import Stage


class Nla(Protocol):
    @property
    def centre(self) -> Tensor | None:
        """The mean of unit activations, if that is known."""

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        """One text for each activation, greedy unless given temperatures."""

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors: an explanation says nothing of an activation's length."""


class SavedNla(Protocol):
    """One that fits the model, and is not yet in memory."""

    @property
    def name(self) -> str: ...

    @property
    def layer(self) -> int:
        """The zero-based block whose output it explains."""

    def seen(self) -> list[int]:
        """The `document_number` of each document that it is known to have been trained on."""

    def load(self, settings: ModelSettings, stage: Stage) -> Nla: ...


def faithfulness(nla: Nla, texts: Sequence[str], activations: Tensor) -> list[float]:
    """The cosine between each activation and its text's reconstruction, both less the mean activation."""
    actual = normalize(activations.float(), dim=1)
    centre = actual.mean(0) if nla.centre is None else nla.centre
    return torch.cosine_similarity(nla.reconstruct(texts) - centre, actual - centre).tolist()


def document_number(content_hash: str) -> int:
    return int(content_hash[:15], 16)
