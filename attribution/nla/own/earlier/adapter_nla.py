"""The NLA of formats 1 to 3, whose verbalizer is a copy of the target under an adapter."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel
from attribution.nla.own.card import Card
from attribution.nla.own.earlier.first_format import BlockReconstructor, WordReadouts
from attribution.nla.own.earlier.readouts import Readouts
from attribution.nla.own.earlier.reconstructor import Reconstructor
from attribution.nla.own.earlier.verbalizer import Verbalizer
from attribution.nla.own.saving import OwnNla


class AdapterNla(OwnNla):
    def __init__(self, card: Card, target: LanguageModel) -> None:
        """Takes `target` over: it may lose blocks, and the verbalizer's adapter is added to it."""
        super().__init__(card)
        is_first = card.format == 1
        if card.blocks:
            _keep_blocks(target, card.blocks)
        self.readouts = (WordReadouts if is_first else Readouts)(target, card.vocabularies)
        self.verbalizer = Verbalizer(self.readouts, card)
        self.reconstructor = (
            BlockReconstructor(self.verbalizer, card.layer) if is_first else Reconstructor(target)
        )

    @property
    def centre(self) -> Tensor:
        return self.readouts.mean.cpu()

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        return self.verbalizer.write(activations, heat, seed)

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        return self.reconstructor.read(texts)

    def tensors(self) -> dict[str, Tensor]:
        return self.readouts.state_dict() | self.verbalizer.tensors() | self.reconstructor.state_dict()


def _keep_blocks(model: LanguageModel, kept: Collection[int]) -> None:
    for number in reversed(range(len(model.blocks))):
        if number not in kept:
            del model.blocks[number]
    if kinds := vars(model.config).get("layer_types"):
        model.config.layer_types = [kind for number, kind in enumerate(kinds) if number in kept]
    model.config.num_hidden_layers = len(model.blocks)
    for number, block in enumerate(model.blocks):
        for module in block.modules():
            if hasattr(module, "layer_idx"):  # Its place in the key-value cache.
                vars(module)["layer_idx"] = number
