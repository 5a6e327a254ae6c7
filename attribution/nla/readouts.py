"""How an activation enters the verbalizer: a marker token, and a soft token for each part of a description.

Each read-out is a linear classifier over the words that its part can hold. Its soft token is the mean of
their embeddings under its probabilities, so the verbalizer can start by copying.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from attribution.models.training import Optimiser

ROWS_PER_STEP = 512


class Readout(nn.Module):
    embeddings: Tensor
    keys: Tensor

    def __init__(self, words: list[str], embed: Callable[[list[str]], Tensor]) -> None:
        super().__init__()
        self.words = words
        embeddings = embed(words)
        self.register_buffer("embeddings", embeddings, persistent=False)
        # Scoring words by their embeddings lets rare ones borrow from their neighbours.
        self.register_buffer("keys", normalize(embeddings - embeddings.mean(0), dim=1), persistent=False)
        self.weight = nn.Parameter(embeddings.new_zeros(embeddings.shape[1], embeddings.shape[1]))
        self.bias = nn.Parameter(embeddings.new_zeros(len(words)))

    def logits(self, standardised: Tensor) -> Tensor:
        return nn.functional.linear(standardised @ self.weight, self.keys, self.bias)

    def forward(self, standardised: Tensor) -> Tensor:
        return self.logits(standardised).float().softmax(-1) @ self.embeddings


class Readouts(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, vocabularies: Sequence[list[str]], embed: Callable[[list[str]], Tensor]) -> None:
        super().__init__()
        self._readouts = [Readout(words, embed) for words in vocabularies]
        self.parts = nn.ModuleList(self._readouts)
        self.vocabularies = list(vocabularies)
        start = embed([":"])[0]
        self.marker = nn.Linear(len(start), len(start), device=start.device)
        self.marker.weight.data.zero_()
        self.marker.bias.data.copy_(start)
        self._marker_scale = float(start.std()) / len(start) ** 0.5
        self.register_buffer("mean", torch.zeros_like(start))
        self.register_buffer("deviation", torch.ones_like(start))

    def standardise(self, activations: Tensor) -> Tensor:
        return (normalize(activations.to(self.mean), dim=-1) - self.mean) / self.deviation

    def forward(self, activations: Tensor) -> Tensor:
        """[activations, 1 + parts, width]: the marker, then the soft tokens."""
        standardised = self.standardise(activations)
        with torch.no_grad():
            soft = [part(standardised).float() for part in self.parts]
        return torch.stack([self.marker(standardised * self._marker_scale).float(), *soft], dim=1)

    def fit(self, activations: Tensor, descriptions: Sequence[Sequence[str]], epochs: int) -> None:
        directions = normalize(activations[:: max(1, len(activations) // 20_000)].to(self.mean), dim=-1)
        self.mean, self.deviation = directions.mean(0), directions.std(0, correction=0).clamp(min=1e-6)
        numbers = [{word: number for number, word in enumerate(words)} for words in self.vocabularies]
        labels = torch.tensor(
            [[n[word] for n, word in zip(numbers, row, strict=True)] for row in descriptions]
        )
        steps = [rows for _ in range(epochs) for rows in torch.randperm(len(labels)).split(ROWS_PER_STEP)]
        optimiser = Optimiser(self.parts.parameters(), learning_rate=6 / len(self.mean), warmup_steps=5)
        for done, rows in enumerate(steps):
            standardised, targets = self.standardise(activations[rows]), labels[rows].to(self.mean.device)
            for slot, part in enumerate(self._readouts):
                cross_entropy(part.logits(standardised), targets[:, slot]).backward()
            optimiser.step(done / len(steps))
