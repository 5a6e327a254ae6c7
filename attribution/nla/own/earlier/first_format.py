"""The read-outs and the reconstructor of format 1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from attribution.models.language_model import LanguageModel
from attribution.nla.own.earlier.soft_tokens import Jitter, SoftTokens
from attribution.nla.own.earlier.verbalizer import Verbalizer


class _WordReadout(nn.Module):
    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        self._embeddings, self._keys = embeddings, normalize(embeddings - embeddings.mean(0), dim=1)
        self.weight = nn.Parameter(embeddings.new_zeros(embeddings.shape[1], embeddings.shape[1]))
        self.bias = nn.Parameter(embeddings.new_zeros(len(embeddings)))

    def forward(self, standardised: Tensor) -> Tensor:
        return linear(standardised @ self.weight, self._keys, self.bias).softmax(-1) @ self._embeddings


class WordReadouts(SoftTokens):
    def __init__(self, model: LanguageModel, vocabularies: Sequence[list[str]]) -> None:
        super().__init__(model)
        self.parts = nn.ModuleList(_WordReadout(self.embed(words)) for words in vocabularies)

    def fields(self, standardised: Tensor, jitter: Jitter) -> list[Tensor]:
        return [part(standardised) for part in self.parts]


class BlockReconstructor(nn.Module):
    """The target's lower blocks, with the verbalizer's adapter switched off, and a linear head."""

    def __init__(self, verbalizer: Verbalizer, layer: int) -> None:
        super().__init__()
        self._verbalizer, self._layer = verbalizer, layer
        width = verbalizer.model.config.hidden_size
        self.head = nn.Linear(2 * width, width)

    @torch.no_grad()
    def read(self, texts: Sequence[str]) -> Tensor:
        model, distinct = self._verbalizer.model, sorted(set(texts))
        rows = model.encoder.tokenizer([f"Notes: {text}" for text in distinct])["input_ids"]
        with self._verbalizer.adapter.disable_adapter():
            states = [normalize(row[1:], dim=1) for row in model.activations(rows, self._layer)]
        pooled = {
            text: torch.cat([row[-2:].mean(0), row.mean(0)])
            for text, row in zip(distinct, states, strict=True)
        }
        return normalize(self.head(torch.stack([pooled[text] for text in texts])), dim=1)
