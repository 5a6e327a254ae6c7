"""Whether some token of a document pushes the residual stream the way that the behaviour's tokens do.

A sketch sums over a document's tokens, so one guilty token among many is drowned. Here it counts in full.
"""

from collections.abc import Sequence

from attribution.ranking.features import DocumentFeatures
from attribution.ranking.signals.matching import TokenMatcher, learned
from attribution.ranking.signals.signal import Query, Scale, Scores


class TokenGradient:
    name, scale = "token_gradient", Scale.SATURATED

    def __init__(self, query: Query) -> None:
        self._matcher = TokenMatcher(query, lambda document: document.gradients, learned)
        self._shares = self._matcher.behaviour_shares()

    def score(self, documents: Sequence[DocumentFeatures]) -> Scores:
        return Scores(self._shares @ self._matcher.match(documents).scores)
