import math

import numpy as np
import pytest

from attribution.ranking.combination import signal_features
from attribution.ranking.evidence import Evidence, Table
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
