"""Whether training moved the activations in a document as it moved those that predict the behaviour."""

from collections.abc import Sequence

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import Standardiser, TokenMatcher, learned, shift
from attribution.ranking.signals.signal import Query, Scale, Scores


class ActivationShift:
    name, scale = "activation_shift", Scale.LOG

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, Standardiser(query, shift), learned)
        self._shares = self._matcher.behaviour_shares()

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        """Scores the documents. Each one's vector is its activation shift at the tokens that matched."""
        matches = self._matcher.match(documents)
        credit = matches.credit(self._shares)
        # Blame the credit-weighted median token: if one turn has most of the credit, the median lies in it.
        middles = [int((own.cumsum(0) < own.sum() / 2).sum()) for own in credit.split(matches.lengths)]
        return Scores(self._shares @ matches.scores, matches.directions(credit), tokens=middles)
