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
        """A document's vector is the shift at the tokens that matched."""
        matches = self._matcher.match(documents)
        credit = matches.credit(self._shares)
        # The weighted median, which lies in any turn that has most of the credit.
        middles = [int((own.cumsum(0) < own.sum() / 2).sum()) for own in credit.split(matches.lengths)]
        return Scores(self._shares @ matches.scores, matches.directions(credit), tokens=middles)
