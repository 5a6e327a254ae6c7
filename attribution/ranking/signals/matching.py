"""Late interaction, as in ColBERT: each token of the examples is matched with a document's best token."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import attribution_kernels as kernels
from attribution.ranking.features import DocumentFeatures, in_groups
from attribution.ranking.signals.signal import Query

View = Callable[[DocumentFeatures], Tensor]
"""Takes one of a document's features, with a row for each token."""
LEAST_AGREEMENT = 0.05
"""Added to each token's agreement, so that a token that no other example has still counts a little."""


class Matches(NamedTuple):
    scores: Tensor
    """[query tokens, documents]"""
    places: Tensor
    """[query tokens, documents]: the row of `tokens` that gave each score, or -1 for a score of 0."""
    tokens: Tensor
    """[tokens, width]: all the documents' rows, concatenated, on the device where they were matched."""
    lengths: list[int]

    def credit(self, weights: Tensor) -> Tensor:
        """[tokens]: the match scores that each document token won, summed by `weights` [query tokens]."""
        found, terms = self.places >= 0, weights[:, None] * self.scores
        return torch.zeros(len(self.tokens)).index_add_(0, self.places[found], terms[found])

    def directions(self, weights: Tensor) -> Tensor:
        """[documents, width]: each document's rows summed by `weights` [tokens], and normalised."""
        pairs = zip(weights.to(self.tokens).split(self.lengths), self.tokens.split(self.lengths), strict=True)
        return normalize(torch.stack([own @ tokens for own, tokens in pairs]), dim=1).cpu()


def best_matches(
    queries: Tensor,
    documents: Sequence[Tensor],
    weights: Tensor,
    discount: tuple[Tensor, Tensor] | None = None,
) -> Matches:
    """Runs `kernels.best_matches` on the documents' device, or on the CPU if any document is there."""
    device = next((rows.device for rows in documents if rows.is_cpu), documents[0].device)
    tokens, lengths = torch.cat([rows.to(device) for rows in documents]), list(map(len, documents))
    offsets = pad(torch.tensor(lengths).cumsum(0), (1, 0))
    given = (tensor.to(device) for tensor in (queries, tokens, weights, offsets))
    factors = discount and (discount[0].to(device), discount[1].to(device))
    scores, places = kernels.best_matches(*given, discount=factors)
    return Matches(scores.cpu(), places.cpu(), tokens, lengths)


class TokenMatcher:
    def __init__(self, query: Query, view: View, discount: View | None = None) -> None:
        """`view` gives unit rows. `discount` says how far each token of a document counts, from 0 to 1."""
        self._query, self._view, self._discount = query, view, discount
        rows = [view(example) for example in query.examples]
        self._rows = torch.cat(rows)
        self.owners = torch.repeat_interleave(torch.tensor([len(own) for own in rows]))
        usual = [self.match(group).scores for group in in_groups(query.background)]
        self.background_mean = torch.cat(usual, dim=1).mean(1)

    def match(self, documents: Sequence[DocumentFeatures]) -> Matches:
        rows = [self._view(document) for document in documents]
        if self._discount:
            return best_matches(self._rows, rows, torch.cat(list(map(self._discount, documents))))
        return best_matches(self._rows, rows, torch.ones(sum(map(len, rows))))

    def agreement(self) -> Tensor:
        """How much better each query token matches in the other examples than in ordinary documents."""
        scores = self.match(self._query.examples).scores
        others = self.owners[:, None] != torch.arange(scores.shape[1])
        return ((scores * others).sum(1) / others.sum(1).clamp(min=1) - self.background_mean).clamp(min=0)

    def shares(self, weights: Tensor) -> Tensor:
        """Normalises `weights` [query tokens] to sum to 1, with an equal total for each example."""
        examples = len(self._query.examples)
        totals = torch.zeros(examples).index_add_(0, self.owners, weights)
        return weights / totals[self.owners].clamp(min=1e-12) / examples

    def behaviour_shares(self) -> Tensor:
        """[query tokens]: weights that favour the reply tokens which recur across examples, summing to 1."""
        return self.shares(self._query.weights * (self.agreement() + LEAST_AGREEMENT))


class Standardiser:
    """Z-scores [tokens, depths, width] by channel, and flattens it to unit rows that weigh depths equally."""

    def __init__(self, query: Query, view: View) -> None:
        self._view = view
        usual = list(query.background)
        if sum(len(view(document)) for document in usual) < 2:
            usual += query.examples
        self._mean = _mean_row(map(view, usual))
        variance = _mean_row((rows - self._mean.to(rows)).square() for rows in map(view, usual))
        self._deviation = variance.sqrt().clamp(min=1e-4)

    def __call__(self, document: DocumentFeatures) -> Tensor:
        rows = self._view(document)
        depths = normalize((rows - self._mean.to(rows)) / self._deviation.to(rows), dim=2)
        return normalize(depths.flatten(1), dim=1)


def _mean_row(pieces: Iterable[Tensor]) -> Tensor:
    """The mean over all the pieces' rows. Concatenating them would take gigabytes for long documents."""
    totals, counts = zip(*((piece.sum(0).cpu(), len(piece)) for piece in pieces), strict=True)
    return (torch.stack(totals).sum(0) / sum(counts)).nan_to_num()


def learned(document: DocumentFeatures) -> Tensor:
    """[reply tokens]: 1 - exp(-gain). A token that training did not raise counts 0, and one nat 63%."""
    return 1 - (-document.gains).exp()


def shift(document: DocumentFeatures) -> Tensor:
    """[reply tokens, depths, width]: tuned minus base activations, or the tuned ones if there is no base."""
    return document.tuned if document.base is None else document.tuned - document.base
