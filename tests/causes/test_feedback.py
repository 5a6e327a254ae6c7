import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import synthetic
from attribution.causes.cut import Ranking
from attribution.causes.feedback import Feedback
from attribution.ranking.settings import RankingSettings

EVIDENCE, SETTINGS = synthetic.evidence(guilty=30, alike=20), RankingSettings()
KEYS = [str(row) for row in range(140)]
NOISE = np.random.default_rng(0).normal(size=140)


def steered(scores, leaders, confirmed=(), rejected=()):
    prior = Ranking(scores, (np.arange(140) < leaders).astype(float))
    feedback = Feedback(*(frozenset(map(str, rows)) for rows in (confirmed, rejected)))
    return feedback.steer(KEYS, EVIDENCE, prior, SETTINGS)


def test_rejecting_a_few_look_alikes_sinks_the_rest_of_them():
    scores = np.repeat([10.0, 0.0], [50, 90]) + NOISE / 2
    after = steered(scores, 50, confirmed=range(4), rejected=range(30, 34))
    assert scores[4:30].min() < scores[34:50].max() and after.scores[4:30].min() > after.scores[34:50].max()
    assert after.membership[:4].tolist() == [1] * 4 and after.membership[30:34].tolist() == [0] * 4


def test_confirming_documents_below_the_cut_raises_their_like_as_a_kernel_ridge_would():
    scores, rows = np.repeat([10.0, 0.0], [30, 110]) + NOISE / 2, [30, 31, 32]
    views = ["prompt_gradient", "activation_shift", "prompt_match"]
    features = np.hstack([EVIDENCE.documents.vectors[view] for view in views]) / 3**0.5
    ridge = KernelRidge(alpha=SETTINGS.ridge).fit(features[rows], np.median(scores[:30]) - scores[rows])
    after = steered(scores, 30, confirmed=rows).scores
    assert after[33:] == pytest.approx((scores + ridge.predict(features))[33:], abs=1e-4)
    assert after[33:50].min() > after[50:].max()
