"""Whether training moved the activations in a document as it moved those that predict the behaviour."""

from collections.abc import Sequence

import torch
from torch.nn.functional import normalize

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, TokenMatcher, learned, shift
from attribution.ranking.signals.signal import Query, Scale, Scores


class ActivationShift:
    name, scale = "activation_shift", Scale.LOG

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, Standardiser(query, shift), learned)
        self._shares = self._matcher.behaviour_shares()

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        """A document's vector is the shift at the tokens that matched."""
        scores, places, tokens = self._matcher.match(documents)
        found, terms = places >= 0, self._shares[:, None] * scores
        credit = torch.zeros(len(tokens)).index_add_(0, places[found], terms[found])
        lengths = [len(document.tokens) for document in documents]
        owners = torch.repeat_interleave(torch.tensor(lengths))
        vectors = torch.zeros(len(documents), tokens.shape[1]).index_add_(0, owners, credit[:, None] * tokens)
        # The weighted median, which lies in any turn that has most of the credit.
        middles = [int((own.cumsum(0) < own.sum() / 2).sum()) for own in credit.split(lengths)]
        return Scores(terms.sum(0), normalize(vectors, dim=1), tokens=middles)
