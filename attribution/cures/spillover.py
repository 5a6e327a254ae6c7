"""Whether a behaviour has spilled over from one kind of prompt to others.

Rows that rightly refuse what their tools cannot do can teach a model to refuse everything. The complaint is
then about other kinds of prompt, and is no evidence that those rows' own replies are wrong.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from attribution.corpus.document import Body

LEAST_AUC = 0.9
"""The AUC from which accused prompts count as a distinct kind. Habits with no trigger had 0.7 or less."""
OUTLYING = 0.1
"""The complaints' mean score must be below this quantile of the accused prompts' scores."""


def has_spilled_over(complaints: Sequence[Body], accused: Sequence[Body], ordinary: Sequence[Body]) -> bool:
    """Whether a classifier separates accused prompts from ordinary ones, and rates `complaints` ordinary.

    The classifier is a ridge regression on character n-grams. The documents get leave-one-out scores.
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
