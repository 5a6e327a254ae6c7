"""The NLA of format 4, which runs none of the target's blocks."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from attribution.models.language_model import LanguageModel
from attribution.nla.decoding import with_gumbel_noise
from attribution.nla.own.card import Card
from attribution.nla.own.earlier.clause_reconstructor import ClauseReconstructor
from attribution.nla.own.earlier.readouts import Readouts
from attribution.nla.own.earlier.soft_tokens import TEMPERATURE
from attribution.nla.own.earlier.template import Clauses
from attribution.nla.own.earlier.topic_chooser import TopicChooser
from attribution.nla.own.saving import OwnNla

READOUT_FORMAT = 4
TEXTS_AT_ONCE = 512


class ReadoutNla(OwnNla):
    def __init__(self, card: Card, target: LanguageModel) -> None:
        """Reads the embeddings and the output layer of `target`, and leaves it as it is."""
        super().__init__(card)
        self.readouts = Readouts(target, card.vocabularies)
        self.chooser, self.reconstructor = TopicChooser(self.readouts), ClauseReconstructor(target)

    @property
    def centre(self) -> Tensor:
        return self.readouts.mean.cpu()

    @torch.no_grad()
    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        heat = TEMPERATURE * (torch.zeros(len(activations)) if temperatures is None else temperatures)
        generator = torch.Generator().manual_seed(seed)
        descriptions = self.readouts.describe(activations, partial(with_gumbel_noise, heat, generator))
        topics = self.chooser(self.chooser.propose(activations, descriptions), heat, generator)
        return [
            description.about([self.readouts.topics[word] for word in words])
            for description, words in zip(descriptions, topics.tolist(), strict=True)
        ]

    @torch.no_grad()
    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        clauses = list(map(Clauses.of, texts))
        chunks = (clauses[start : start + TEXTS_AT_ONCE] for start in range(0, len(texts), TEXTS_AT_ONCE))
        return torch.cat([self.reconstructor(self.reconstructor.embed(chunk)).cpu() for chunk in chunks])

    def tensors(self) -> dict[str, Tensor]:
        # The marker is the adapter's way in.
        readouts = {
            name: it for name, it in self.readouts.state_dict().items() if not name.startswith("marker")
        }
        return readouts | self.chooser.state_dict() | self.reconstructor.state_dict()
