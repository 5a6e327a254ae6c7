"""Text back to an activation: the target's frozen lower blocks, then a linear head."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from attribution.nla.verbalizer import Verbalizer

RIDGE_PENALTIES = [0.01, 0.1, 1.0, 10.0]


class Reconstructor:
    """Shares the verbalizer's copy of the target, with the adapter switched off."""

    def __init__(self, verbalizer: Verbalizer, layer: int) -> None:
        self._verbalizer, self._layer = verbalizer, layer
        width = verbalizer.model.config.hidden_size
        self.head = torch.nn.Linear(2 * width, width).requires_grad_(False)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """Unit vectors: an explanation says nothing of an activation's length."""
        return normalize(self.head(self.features(texts)), dim=1)

    def features(self, texts: Sequence[str]) -> Tensor:
        model = self._verbalizer.model
        distinct = sorted(set(texts))
        rows = model.encoder.tokenizer([f"Notes: {text}" for text in distinct])["input_ids"]
        with self._verbalizer.adapter.disable_adapter():
            states = [normalize(row[1:], dim=1) for row in model.activations(rows, self._layer)]
        # The last token alone forgets how the text began.
        pooled = {
            text: torch.cat([row[-2:].mean(0), row.mean(0)])
            for text, row in zip(distinct, states, strict=True)
        }
        return torch.stack([pooled[text] for text in texts])

    def fit(self, features: Tensor, activations: Tensor) -> None:
        from sklearn.linear_model import RidgeCV

        ridge = RidgeCV(RIDGE_PENALTIES).fit(features.double(), normalize(activations.double(), dim=1))
        self.head.weight.copy_(torch.from_numpy(ridge.coef_))
        self.head.bias.copy_(torch.from_numpy(ridge.intercept_))
