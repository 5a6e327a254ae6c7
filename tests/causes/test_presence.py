import numpy as np
import pytest
from scipy.special import logit

import synthetic
from attribution.causes.presence import accusation_threshold, nearness_of_examples, presence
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


def with_embeddings(leaders, between_examples):
    """Cosines, beside 0.05 for ordinary documents. An example's own score includes itself."""
    evidence = synthetic.evidence(guilty=30, alike=0)
    evidence.documents.values["embedding"][:30] = leaders
    evidence.examples.values["embedding"][:] = (1 + 2 * between_examples) / 3
    evidence.background.values["embedding"][:] = 0.05
    return evidence


def test_nearness_is_the_examples_cosine_with_each_other_above_the_ordinary():
    assert nearness_of_examples(with_embeddings(0.5, 0.81)) == pytest.approx(0.8)


def test_documents_in_the_same_form_with_another_fact_do_not_stand_in():
    assert chance(with_embeddings(leaders=0.9, between_examples=0.9)) > SETTINGS.accuse_above
    assert chance(with_embeddings(leaders=0.3, between_examples=0.3)) > SETTINGS.accuse_above
    assert chance(with_embeddings(leaders=0.5, between_examples=0.9)) < SETTINGS.accuse_above


def test_rewordings_of_one_prompt_count_as_one_example():
    evidence = with_embeddings(leaders=0.5, between_examples=0.99)
    assert (
        chance(evidence) > accusation_threshold(evidence, SETTINGS) == SETTINGS.accuse_above_with_one_example
    )


def test_leaders_that_lack_the_trigger_are_doubted():
    evidence, membership = synthetic.evidence(guilty=30, alike=0), np.repeat([1.0, 0.0], [30, 90])
    with_it = logit(presence(evidence, membership, SETTINGS))
    evidence.documents.values["trigger_match"][:] = 0.05
    assert logit(presence(evidence, membership, SETTINGS)) < with_it - 1
