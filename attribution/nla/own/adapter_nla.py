"""The NLA of formats 1 to 3, whose verbalizer is a copy of the target under an adapter."""

from collections.abc import Sequence

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel
from attribution.nla.own.autoencoder import OwnNla
from attribution.nla.own.card import Card
from attribution.nla.own.first_format import BlockReconstructor, WordReadouts
from attribution.nla.own.readouts import Readouts
from attribution.nla.own.reconstructor import Reconstructor
from attribution.nla.own.thinning import keep_blocks
from attribution.nla.own.verbalizer import Verbalizer


class AdapterNla(OwnNla):
    def __init__(self, card: Card, target: LanguageModel) -> None:
        """Takes `target` over: it may lose blocks, and the verbalizer's adapter is added to it."""
        super().__init__(card)
        is_first = card.format == 1
        if card.blocks:
            keep_blocks(target, card.blocks)
        self.readouts = (WordReadouts if is_first else Readouts)(target, card.vocabularies)
        self.verbalizer = Verbalizer(self.readouts, card)
        self.reconstructor = (
            BlockReconstructor(self.verbalizer, card.layer) if is_first else Reconstructor(target)
        )

    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        return [self.verbalizer.text(ids) for ids in self.verbalizer.sample(activations, heat, seed)]

    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        return self.reconstructor.read(texts)

    def tensors(self) -> dict[str, Tensor]:
        return self.readouts.state_dict() | self.verbalizer.trainable() | self.reconstructor.state_dict()

    def freeze(self) -> None:
        network = self.verbalizer.model.network.requires_grad_(False)
        dtype = network.get_input_embeddings().weight.dtype
        for parameter in network.parameters():  # The adapter was made in fp32, for training.
            parameter.data = parameter.data.to(dtype)
        if dtype == torch.float32 and self.card.format > 1:
            self.verbalizer.adapter.merge_and_unload()
