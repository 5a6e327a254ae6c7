import numpy as np
import pytest

import synthetic
from attribution.ranking.combination import rank
from attribution.ranking.extent import within_error_rate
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


@pytest.mark.parametrize(
    ("copies", "rate", "expected"),
    [
        ([1, 1, 1, 1, 1], 0.05, [1, 3]),  # With the third, 0.3 of 3 would be expected out.
        ([1, 1, 1, 1, 1], 0.15, [1, 2, 3]),
        ([1, 20, 1, 1, 1], 0.05, [0, 1, 2, 3]),  # The last is likelier out than in, whatever the room.
    ],
)
def test_doubtful_documents_are_taken_only_while_the_error_rate_allows(copies, rate, expected):
    membership = np.array([0.6, 1.0, 0.75, 0.95, 0.4])
    assert np.flatnonzero(within_error_rate(membership, np.array(copies), rate)).tolist() == expected
