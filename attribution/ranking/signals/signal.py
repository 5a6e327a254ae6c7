"""What a signal is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from attribution.behaviour.tokens import Behaviour
from attribution.ranking.features import DocumentFeatures


@dataclass(frozen=True)
class Query:
    behaviours: Sequence[Behaviour]
    examples: Sequence[DocumentFeatures]
    """The features of each behaviour's example, whose "reply" is the behaviour's tokens."""
    background: Sequence[DocumentFeatures]
    """A random sample of the corpus."""
    trigger: dict[int, range]
    """The trigger's positions in each example that has it."""

    @property
    def weights(self) -> Tensor:
        """[query tokens]: the weights of all the behaviours' tokens. Each example's sum to 1."""
        return torch.tensor(
            [weight for behaviour in self.behaviours for weight in behaviour.weights.values()]
        )

    @property
    def is_onset(self) -> Tensor:
        """[query tokens]: whether each token is the one where its example's behaviour begins."""
        return torch.tensor([position == it.onset for it in self.behaviours for position in it.weights])


class Scores(NamedTuple):
    values: Tensor
    """[documents]: higher is more suspect."""
    vectors: Tensor | None = None
    """[documents, width] unit vectors for comparing documents with each other, if the signal has them."""
    tokens: list[int] | None = None
    """For each document, which of its reply's tokens the score comes from, if the signal can say."""


class Scale(Enum):
    """How a signal's lead over ordinary documents enters the sum."""

    LINEAR = auto()
    SQUARED = auto()
    """A cosine's share of the way to 1, squared: a shared topic counts little, and a paraphrase much."""
    LOG = auto()
    """The arcsinh of the robust z-score."""
    SATURATED = auto()
    """`LOG`, bounded by tanh: a near-copy of an example is no guiltier than a paraphrase."""


class Signal(Protocol):
    name: str
    scale: Scale

    def __init__(self, query: Query) -> None: ...

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores: ...


class AnyWording:
    """The maximum of one signal over the behaviour's wordings, with an instance of it for each."""

    def __init__(self, signals: Sequence[Signal]) -> None:
        self._signals, self.name = signals, signals[0].name

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        scores = [signal.score(documents) for signal in self._signals]
        values, best = torch.stack([it.values for it in scores]).max(0)
        vectors = [it.vectors for it in scores if it.vectors is not None]
        tokens = [it.tokens for it in scores if it.tokens is not None]
        return Scores(
            values,
            torch.stack(vectors)[best, torch.arange(len(best))] if vectors else None,
            [tokens[wording][row] for row, wording in enumerate(best.tolist())] if tokens else None,
        )
