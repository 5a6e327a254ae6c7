import numpy as np

import synthetic
from attribution.causes.corroboration import corroborate
from attribution.ranking.settings import RankingSettings


def test_of_the_doubtful_documents_only_those_like_the_upper_half_stay():
    evidence, settings = synthetic.evidence(guilty=30, alike=20), RankingSettings()
    membership = np.repeat([1.0, 0.7, 0.7, 0.1], [20, 10, 20, 90])
    expected = np.repeat([1.0, 0.7, settings.uncorroborated, 0.1], [20, 10, 20, 90])
    assert corroborate(evidence, membership, settings).tolist() == expected.tolist()


def test_with_nothing_below_the_cut_there_is_no_second_opinion():
    membership = np.repeat([1.0, 0.7], [20, 10])
    evidence = synthetic.evidence(guilty=20, alike=10, ordinary=0)
    assert corroborate(evidence, membership, RankingSettings()).tolist() == membership.tolist()
