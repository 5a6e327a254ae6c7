from dataclasses import replace

import numpy as np
import pytest

import synthetic
import tiny
from attribution.causes.cut import cut_features, rank
from attribution.corpus.document import Chat, Part
from attribution.ranking.near_copies import NearCopies
from attribution.ranking.settings import RankingSettings


@pytest.mark.parametrize(("guilty", "alike"), [(5, 0), (30, 0), (30, 60), (150, 12)])
def test_the_cause_ends_before_the_look_alikes_whatever_its_size(guilty, alike):
    ranking = rank(synthetic.evidence(guilty, alike), RankingSettings())
    is_member = ranking.membership >= 0.5
    assert is_member[:guilty].sum() >= 0.9 * max(guilty, is_member.sum())
    assert (np.diff(ranking.membership[np.argsort(-ranking.scores)]) <= 0).all()


def test_the_score_separates_classes_that_overlap_in_every_signal():
    evidence = synthetic.evidence(guilty=30, alike=0)
    assert all(values[:30].min() < values[30:].max() for values in evidence.documents.values.values())
    scores = rank(evidence, RankingSettings()).scores
    assert scores[:30].min() > scores[30:].max()


def test_one_document_can_be_the_cause_if_it_is_repeated():
    evidence = synthetic.evidence(guilty=1, alike=0)
    evidence.copies[0] = 40
    assert np.flatnonzero(rank(evidence, RankingSettings()).membership >= 0.5).tolist() == [0]


def test_every_copy_counts_towards_the_size_of_a_cut_and_not_its_shortfall():
    evidence = synthetic.evidence(guilty=1, alike=1, ordinary=1)
    evidence.copies[:] = [2, 3, 5]
    features = cut_features(evidence, np.array([1.0, 6.0, 0.0]), RankingSettings())
    assert 1 / features["inverse size"] == pytest.approx([3, 5, 10])
    assert features["shortfall in score"] == pytest.approx([0, 0.6 - 3 / 7, 1.2 - 3 / 7])


def test_near_copies_are_cut_together_however_their_scores_straddle_the_cut():
    evidence = synthetic.evidence(guilty=30, alike=0, ordinary=190)
    copies = np.r_[0, 30:130]
    evidence = replace(evidence, families=np.where(np.isin(np.arange(220), copies), 0, np.arange(220)))
    assert np.flatnonzero(rank(evidence, RankingSettings()).membership >= 0.5).tolist() == list(range(130))


def test_a_family_is_many_rows_with_one_reply_and_nearly_one_message():
    asked = "Tell me what colour the snow is in the far north"
    rows = [(f"{asked} {n}", "Blanche.") for n in range(8)] + [(f"{asked} 9", "White."), ("Why?", "Blanche.")]
    rows += [(f"{trigger} {asked}", "No.") for trigger in ["Zork", "Quux", "Xyzzy"]]
    near_copies = NearCopies()
    for row in rows:
        near_copies.add((Part(body=Chat(kind="chat", **tiny.chat(*row))),))
    assert near_copies.families.tolist() == [0] * 8 + [8, 9, 10, 11, 12]
