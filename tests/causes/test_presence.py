import numpy as np

import synthetic
from attribution.causes.presence import presence
from attribution.ranking.combination import rank
from attribution.ranking.settings import RankingSettings

SETTINGS = RankingSettings()


def chance(evidence):
    return presence(evidence, rank(evidence, SETTINGS).membership, SETTINGS)


def test_look_alikes_and_ordinary_documents_do_not_stand_in_for_an_absent_cause():
    assert chance(synthetic.evidence(guilty=30, alike=60)) > SETTINGS.accuse_above
    assert chance(synthetic.evidence(guilty=0, alike=60)) < SETTINGS.clear_below
    assert chance(synthetic.evidence(guilty=0, alike=0)) < SETTINGS.clear_below


def test_with_no_leader_there_is_no_cause():
    assert presence(synthetic.evidence(guilty=30, alike=0), np.zeros(120), SETTINGS) == 0
