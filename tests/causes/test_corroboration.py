import numpy as np

import synthetic
from attribution.causes.corroboration import corroborate
from attribution.ranking.settings import RankingSettings


def corroborated(membership, **sizes):
    return corroborate(synthetic.evidence(**sizes), membership, RankingSettings())


def test_of_the_doubtful_documents_those_like_the_leaders_rise_and_the_others_fall():
    moved = corroborated(np.repeat([0.99, 0.7, 0.7, 0.1], [20, 10, 10, 90]), guilty=30, alike=10)
    assert moved[:30].min() > 0.8 and moved[30:40].mean() < 0.5 and moved[40:].max() < 0.1


def test_a_few_documents_below_the_cut_are_taken_in_if_they_are_like_the_leaders():
    moved = corroborated(np.repeat([0.99, 0.4, 0.05], [28, 2, 90]), guilty=30, alike=0)
    assert np.flatnonzero(moved >= 0.5).tolist() == list(range(30))


def test_what_a_review_made_certain_stays_so():
    membership = np.repeat([0.99, 0.05], [30, 90])
    membership[[0, -1]] = 0, 1
    assert corroborated(membership, guilty=30, alike=0)[[0, -1]].tolist() == [0, 1]


def test_with_nothing_below_the_cut_there_is_no_second_opinion():
    membership = np.repeat([0.99, 0.7], [20, 10])
    assert corroborated(membership, guilty=20, alike=10, ordinary=0).tolist() == membership.tolist()
