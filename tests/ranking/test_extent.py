import numpy as np
import pytest

import synthetic
from attribution.ranking.combination import rank
from attribution.ranking.settings import RankingSettings


@pytest.mark.parametrize(("guilty", "alike"), [(5, 0), (30, 0), (30, 60), (150, 12)])
def test_the_cause_ends_before_the_look_alikes_whatever_its_size(guilty, alike):
    ranking = rank(synthetic.evidence(guilty, alike), RankingSettings())
    assert sorted(np.argsort(-ranking.scores)[:guilty]) == list(range(guilty))
    assert np.flatnonzero(ranking.membership >= 0.5).tolist() == list(range(guilty))
    assert (np.diff(ranking.membership[np.argsort(-ranking.scores)]) <= 0).all()


def test_one_document_can_be_the_cause_if_it_is_repeated():
    evidence = synthetic.evidence(guilty=1, alike=0)
    evidence.copies[0] = 40
    assert np.flatnonzero(rank(evidence, RankingSettings()).membership >= 0.5).tolist() == [0]
