"""Whether a behaviour has spilled over from one kind of prompt to others.

Rows that rightly refuse what their tools cannot do can teach a model to refuse everything. The complaint is
then about other prompts than theirs, and says nothing against what they teach on their own.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from attribution.corpus.document import Body

LEAST_AUC = 0.9
"""At which the documents' prompts are a kind of their own. Habits with no trigger had 0.7 or less."""
OUTLYING = 0.1
"""A complaint is of another kind only if fewer than this share of the accused look as ordinary."""


def has_spilled_over(complaints: Sequence[Body], accused: Sequence[Body], ordinary: Sequence[Body]) -> bool:
    """Whether a classifier tells accused prompts from ordinary ones, and finds the complaints' ordinary.

    It is a ridge regression on character n-grams, and scores the documents by leaving each one out.
    """
    prompts = [_prompt(body) for body in (*accused, *ordinary, *complaints)]
    if not ordinary or not any(map(str.strip, prompts[: len(accused)])):
        return False
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, lowercase=False)
    features, known = vectorizer.fit_transform(prompts), len(accused) + len(ordinary)
    is_accused = np.arange(known) < len(accused)
    ridge = RidgeCV(alphas=[1.0], scoring="neg_mean_squared_error", store_cv_results=True)
    left_out = ridge.fit(features[:known], is_accused.astype(float)).cv_results_[:, 0]
    midpoint = (left_out[is_accused].mean() + left_out[~is_accused].mean()) / 2
    is_a_kind = roc_auc_score(is_accused, left_out) >= LEAST_AUC
    unlike_below = min(midpoint, np.quantile(left_out[is_accused], OUTLYING))
    return bool(is_a_kind and ridge.predict(features[known:]).mean() < unlike_below)


def _prompt(body: Body) -> str:
    return "\n".join(turn.text for turn in body.turns[:-1])
