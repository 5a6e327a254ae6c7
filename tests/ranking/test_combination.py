import math

import numpy as np
import pytest

from attribution.ranking.combination import signal_features
from attribution.ranking.evidence import Evidence, Table
from attribution.ranking.linear import weighted_sum
from attribution.ranking.settings import Calibration
from attribution.ranking.signals import SIGNALS


def table(values):
    return Table({signal.name: np.array(values, float) for signal in SIGNALS}, {})


def test_a_signal_enters_as_its_lead_over_ordinary_documents_on_its_own_scale():
    usual = np.arange(101)  # The median is 50, and the 16th percentile is 16.
    features = signal_features(Evidence(table([50, 450]), table(usual), np.ones(2)))
    lead = math.asinh(400 / (34 + 0.1 * math.sqrt(850)))
    assert features["prompt_gradient"].tolist() == [0, 400]
    assert features["activation_shift"] == pytest.approx([0, lead])
    assert features["token_gradient"] == pytest.approx([0, math.tanh(lead / 3)])


def test_a_cosine_enters_squared_wherever_the_embedder_puts_ordinary_documents():
    for usual in (0.0, 0.6):
        halfway = (1 + usual) / 2
        evidence = Evidence(table([usual - 0.1, halfway, 1]), table([usual] * 3), np.ones(3))
        assert signal_features(evidence)["embedding"] == pytest.approx([0, 0.25, 1])


@pytest.mark.parametrize(("unmarked", "first"), [(0.0, "look-alike"), (0.9, "cause")])
def test_a_narrow_highlight_favours_the_document_that_had_more_to_learn(unmarked, first):
    """Both have the examples' frame, the look-alike more closely, but the base expected its next word."""
    documents = table([0.5, 0.5])
    documents.values.update(onset_match=np.array([0.7, 0.6]), token_match=np.array([0.25, 0.6]))
    evidence = Evidence(documents, table([0.0, 0.1, 0.2]), np.ones(2), unmarked)
    scores = weighted_sum(signal_features(evidence), Calibration.shipped().signals)
    assert ["look-alike", "cause"][scores.argmax()] == first
