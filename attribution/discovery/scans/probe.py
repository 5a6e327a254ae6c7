"""A second opinion: can a linear probe tell the first set's activations from the others'?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attribution.core.frozen import Frozen

MAX_FOLDS = 5
TOO_FEW_SOURCES = (
    "No probe was fitted: it is tested on sources that it was not trained on, so the first set and the "
    "others each need two. Give records a `source`, or give each set as a folder of files."
)


class Probe(Frozen):
    auc: float
    """On sources that it was not trained on, averaged over the folds."""
    text_auc: float
    """The same from the transcripts' words alone."""
    folds: int


def fit_probe(
    activations: NDArray[np.float32], texts: Sequence[str], in_first: Sequence[bool], sources: Sequence[str]
) -> Probe | None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    sides = [
        {source for source, label in zip(sources, in_first, strict=True) if label == side}
        for side in (True, False)
    ]
    if (folds := min(MAX_FOLDS, *map(len, sides))) < 2:
        return None
    # A source that is on both sides must fall in one fold.
    shared = sorted(sides[0] & sides[1])
    fold_of = {
        source: n % folds for side in sides for n, source in enumerate([*shared, *sorted(side - {*shared})])
    }

    def auc(features: Any, reading: Any, strength: float) -> float:
        probe = make_pipeline(reading, LogisticRegression(C=strength, max_iter=500, class_weight="balanced"))
        split = PredefinedSplit([fold_of[source] for source in sources])
        return float(cross_val_score(probe, features, in_first, cv=split, scoring="roc_auc").mean())

    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", sublinear_tf=True)
    return Probe(
        auc=auc(activations, StandardScaler(), 0.1), text_auc=auc(list(texts), words, 10), folds=folds
    )
