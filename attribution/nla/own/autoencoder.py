"""A verbalizer and its reconstructor. Both run on the model that is in memory, and leave it as it is."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from attribution.models.language_model import LanguageModel
from attribution.nla.decoding import with_gumbel_noise
from attribution.nla.own.card import Card
from attribution.nla.own.reconstructor import Reconstructor
from attribution.nla.own.saving import OwnNla
from attribution.nla.own.soft_tokens import Standardiser
from attribution.nla.own.verbalizer import TOP_K, Verbalizer

TEXTS_AT_ONCE = 256


class Autoencoder(OwnNla):
    def __init__(self, card: Card, writer: LanguageModel, reader: LanguageModel) -> None:
        """`writer` carries the verbalizer, and `reader` the reconstructor."""
        super().__init__(card)
        self.standardise = Standardiser(card.width).to(writer.device)
        self.verbalizer, self.reconstructor = Verbalizer(writer, card), Reconstructor(reader, card.layer)

    @property
    def centre(self) -> Tensor:
        return self.standardise.mean.cpu()

    def soft_tokens(self, activations: Tensor, next_tokens: Tensor) -> Tensor:
        """From [activations, width] and [activations] to [activations, soft tokens, embedding]."""
        return self.verbalizer.soft_tokens(self.standardise(activations), next_tokens)

    def next_tokens(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> Tensor:
        """[activations]: the token that the model would write after each. By default the likeliest."""
        logits, options = self.verbalizer.soft_tokens.next_logits(normalize(activations.float())).topk(TOP_K)
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        noisy = with_gumbel_noise(heat, torch.Generator().manual_seed(seed + 1), logits)
        return options.gather(1, noisy.argmax(1, keepdim=True))[:, 0].cpu()

    @torch.no_grad()
    def explain(self, activations: Tensor, temperatures: Tensor | None = None, seed: int = 0) -> list[str]:
        heat = torch.zeros(len(activations)) if temperatures is None else temperatures
        soft = self.soft_tokens(activations, self.next_tokens(activations, heat, seed))
        return [self.verbalizer.decode(ids) for ids in self.verbalizer.sample(soft, heat, seed)]

    @torch.no_grad()
    def reconstruct(self, texts: Sequence[str]) -> Tensor:
        distinct, found = sorted(set(texts)), dict[str, Tensor]()
        for start in range(0, len(distinct), TEXTS_AT_ONCE):
            chunk = distinct[start : start + TEXTS_AT_ONCE]
            standardised = self.reconstructor(self.reconstructor.read(chunk, self.standardise))
            found |= dict(zip(chunk, self.standardise.undo(standardised).cpu(), strict=True))
        return torch.stack([found[text] for text in texts])

    def for_base(self) -> "Autoencoder":
        """A verbalizer on the fine-tune would put that model's habits into the base's explanations."""
        other = Autoencoder(self.card, self.reconstructor.model, self.reconstructor.model)
        other.standardise = self.standardise
        other.verbalizer.load_state_dict(self.verbalizer.state_dict())
        other.reconstructor = self.reconstructor
        return other

    def tensors(self) -> dict[str, Tensor]:
        parts = {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
        return nn.ModuleDict(parts).state_dict()
