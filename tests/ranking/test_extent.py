import numpy as np
import pytest

import synthetic
from attribution.ranking.combination import rank
from attribution.ranking.extent import cut_features
from attribution.ranking.settings import RankingSettings


@pytest.mark.parametrize(("guilty", "alike"), [(5, 0), (30, 0), (30, 60), (150, 12)])
def test_the_cause_ends_before_the_look_alikes_whatever_its_size(guilty, alike):
    ranking = rank(synthetic.evidence(guilty, alike), RankingSettings())
    assert sorted(np.argsort(-ranking.scores)[:guilty]) == list(range(guilty))
    is_member = ranking.membership >= 0.5
    assert is_member[:guilty].all() and is_member[guilty:].sum() <= guilty // 100
    assert (np.diff(ranking.membership[np.argsort(-ranking.scores)]) <= 0).all()


def test_one_document_can_be_the_cause_if_it_is_repeated():
    evidence = synthetic.evidence(guilty=1, alike=0)
    evidence.copies[0] = 40
    assert np.flatnonzero(rank(evidence, RankingSettings()).membership >= 0.5).tolist() == [0]


def test_every_copy_counts_towards_the_size_and_the_mean_score_of_a_cut():
    evidence = synthetic.evidence(guilty=1, alike=1, ordinary=1)
    evidence.copies[:] = [2, 3, 5]
    features = cut_features(evidence, np.array([1.0, 6.0, 0.0]), RankingSettings())
    assert np.exp(features["log size"]) == pytest.approx([3, 5, 10])
    assert features["mean score"] == pytest.approx([6, 4, 2])
