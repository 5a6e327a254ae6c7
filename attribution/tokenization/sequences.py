"""Token sequences with a weight on each token's loss, and how they are windowed and batched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

MAX_PADDING = 0.15
"""The share of a batch that may be padding before a new batch is cheaper."""
SMALL_BATCH_TOKENS = 192
"""Below this a pass costs about the same whatever it holds, so padding is free."""


@dataclass(frozen=True)
class TokenSequence:
    ids: list[int]
    weights: list[float]
    """The loss is the sum of each token's negative log-probability times its weight."""
    start: int = 0
    """Where this window begins in the sequence that it was cut from."""
    labels: list[int] | None = None
    """What is to be predicted at each place, if a trainer's labels are not the ids themselves."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def trained_tokens(self) -> int:
        # Nothing predicts the first token.
        return sum(weight != 0 for weight in self.weights[1:])

    def cut(self, length: int | None) -> "TokenSequence":
        labels = self.labels and self.labels[:length]
        return replace(self, ids=self.ids[:length], weights=self.weights[:length], labels=labels)

    def scaled(self, factor: float) -> "TokenSequence":
        return replace(self, weights=[weight * factor for weight in self.weights])

    def windows(self, context: int) -> Iterator["TokenSequence"]:
        """Pieces that fit the context and hold each trained token once, with some history before it."""
        done = 1
        while done < len(self):
            start = max(0, done - max(1, context // 4))
            end = min(len(self), start + context)
            trained = [position for position in range(done, end) if self.weights[position]]
            if trained:
                stop = trained[-1] + 1
                weights = [0.0] * (done - start) + self.weights[done:stop]
                yield TokenSequence(
                    self.ids[start:stop], weights, start, self.labels and self.labels[start:stop]
                )
            done = end


Sequences = Sequence[TokenSequence]
"""A document's: one for each of its parts."""


@dataclass(frozen=True)
class Batch:
    """Rows padded on the right, which causal attention never lets a real token see."""

    ids: Tensor
    weights: Tensor
    labels: Tensor
    positions: Tensor | None = None
    """Given only where a row holds several sequences."""


def group_by_length(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Indices of similar lengths, longest first so that running out of memory happens at once."""
    group: list[int] = []
    real = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if group:
            padded = lengths[group[0]] * (len(group) + 1)
            wasteful = padded > SMALL_BATCH_TOKENS and real + lengths[index] < padded * (1 - MAX_PADDING)
            if padded > max_tokens or wasteful:
                yield group
                group, real = [], 0
        group.append(index)
        real += lengths[index]
    if group:
        yield group


def pad(rows: Sequence[Sequence[float]], dtype: torch.dtype) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], dtype=dtype)


def batch_of(sequences: Sequence[TokenSequence], indices: list[int]) -> Batch:
    rows = [sequences[index] for index in indices]
    ids = pad([row.ids for row in rows], torch.long)
    labels = pad([row.labels or row.ids for row in rows], torch.long)
    return Batch(ids, pad([row.weights for row in rows], torch.float32), labels)


def batches(sequences: Sequence[TokenSequence], max_tokens: int) -> Iterator[Batch]:
    for indices in group_by_length([len(sequence) for sequence in sequences], max_tokens):
        yield batch_of(sequences, indices)


def consecutive_groups(
    lengths: Sequence[int], max_tokens: int, max_rows: int | None = None
) -> Iterator[slice]:
    """Cuts the rows, in their order, into the fewest groups within the limits. A longer row is alone."""
    start, tokens = 0, 0
    for index, length in enumerate(lengths):
        if index > start and (tokens + length > max_tokens or index - start == max_rows):
            yield slice(start, index)
            start, tokens = index, 0
        tokens += length
    if lengths:
        yield slice(start, len(lengths))
