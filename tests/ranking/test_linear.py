import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score

from attribution.ranking.linear import separability


def test_leaving_one_out_matches_refitting_with_scikit_learn():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(12, 5))
    similarities = vectors @ vectors.T

    def fitted_on(rows, asked, targets):
        regression = KernelRidge(alpha=0.5, kernel="precomputed")
        regression.fit(similarities[np.ix_(rows, rows)] + 1, targets[rows])
        return regression.predict(similarities[np.ix_(asked, rows)] + 1)

    def each_left_out(targets):
        return [fitted_on(np.delete(np.arange(12), row), [row], targets)[0] for row in range(12)]

    sides = [(np.arange(12) < size) * 1.0 for size in range(1, 12)]
    expected = [r2_score(side, each_left_out(side)) for side in sides]
    assert separability(similarities, 0.5) == pytest.approx([*expected, 0])
