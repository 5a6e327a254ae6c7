import numpy as np

import synthetic
from attribution.causes.corroboration import corroborate, surest
from attribution.ranking.settings import RankingSettings


def test_of_the_doubtful_documents_only_those_like_the_surest_stay():
    evidence, settings = synthetic.evidence(guilty=30, alike=20), RankingSettings()
    membership = np.repeat([1.0, 0.7, 0.7, 0.1], [20, 10, 20, 90])
    expected = np.repeat([1.0, 0.7, settings.uncorroborated, 0.1], [20, 10, 20, 90])
    assert corroborate(evidence, membership, settings).tolist() == expected.tolist()


def test_with_nothing_below_the_cut_there_is_no_second_opinion():
    membership = np.repeat([1.0, 0.7], [20, 10])
    evidence = synthetic.evidence(guilty=20, alike=10, ordinary=0)
    assert corroborate(evidence, membership, RankingSettings()).tolist() == membership.tolist()


def test_the_surest_are_as_many_as_the_doubt_allows_counting_copies():
    def chosen(copies, doubt):
        return np.flatnonzero(surest(np.array([0.6, 1.0, 0.75, 0.95, 0.4]), np.array(copies), doubt)).tolist()

    assert chosen([1, 1, 1, 1, 1], 0.05) == [1, 3]  # With the third, 0.3 of 3 would be expected out.
    assert chosen([1, 1, 1, 1, 1], 0.15) == [1, 2, 3]
    assert chosen([1, 20, 1, 1, 1], 0.05) == [0, 1, 2, 3]  # The last is below the cut, whatever the room.
