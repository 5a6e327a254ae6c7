"""What every NLA can do, whichever format it was saved in."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.core.pass_cache import NO_CACHE, PassCache
from attribution.models.models import Models

LARGE_BYTES = 2 * 10**9
"""A target above this leaves memory while an NLA with a language model of its own is in it."""


class Nla(Protocol):
    @property
    def centre(self) -> Tensor | None:
        """The mean of unit activations, if that is known."""

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        """One text for each activation, greedy unless given temperatures."""

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors: an explanation says nothing of an activation's length."""

    def for_base(self) -> "Nla":
        """The one that explains the base model's activations. Most have one verbalizer for both."""
        return self


class SavedNla(Protocol):
    """One that fits the model, and is not yet in memory."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Of its verbalizer's files."""

    @property
    def layer(self) -> int:
        """The zero-based block whose output it explains."""

    @property
    def first_position(self) -> int:
        """It was trained on no token before this, nor, if it is above 0, on a chat template's."""

    def seen(self) -> list[int]:
        """The `document_number` of each document that it is known to have been trained on."""

    def load(self, models: Models) -> Nla: ...


def make_room(models: Models) -> None:
    """Unloads the target model if it is over `LARGE_BYTES`. It loads again on its next use."""
    if models.stage.tuned.size > LARGE_BYTES:
        models.unload()


def faithfulness(
    nla: Nla, texts: Sequence[str], activations: Tensor, cache: PassCache = NO_CACHE
) -> list[float]:
    """The cosine between each activation and its text's reconstruction, both less the mean activation."""
    actual = normalize(activations.float(), dim=1)
    centre = actual.mean(0) if nla.centre is None else nla.centre
    rebuilt = cache.within("reconstructions").each(
        texts, lambda places: ([row] for row in nla.reconstruct([texts[it] for it in places]))
    )
    return torch.cosine_similarity(torch.stack([row for [row] in rebuilt]) - centre, actual - centre).tolist()


def document_number(content_hash: str) -> int:
    return int(content_hash[:15], 16)
